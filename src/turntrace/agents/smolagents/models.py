"""smolagents: calls to models that no transport sees, such as test and in-process ones."""

from typing import Any

from turntrace.adapter import Call, capturing, end
from turntrace.agents.reading import note_chunk, usage_of
from turntrace.model.calls import Reply, Request, RequestedTool
from turntrace.model.messages import Media, Message, Part, Prompt, Role, Text, ToolCall
from turntrace.records import Generation

_ON_THE_WIRE = ("OpenAIModel", "AzureOpenAIModel", "AmazonBedrockModel")
_ROLES: dict[str, Role] = {"system": "system", "assistant": "assistant", "tool-call": "assistant"}
_FAILED_LAST_CALL = "Error in generating final LLM output"


def start_call(call: Call) -> Generation | None:
    agent = call.instance
    kind = type(agent.model)
    if kind.__name__ in _ON_THE_WIRE and kind.__module__ == "smolagents.models":
        return None
    name = getattr(agent.model, "model_id", None) or kind.__name__
    request = Request(model=name, stream=bool(agent.stream_outputs))
    return Generation(
        fallback=True, api="smolagents", request=request, reply=Reply(), state=call.arg("memory_step")
    )


def read_event(generation: Generation, event: Any) -> None:
    if type(event).__name__ != "ChatMessageStreamDelta":
        _finish(generation, generation.state or event)  # A plan comes as a step of its own.
    elif (reply := generation.reply) is not None:
        note_chunk(reply, event.content or event.tool_calls)


def note_unreadable_reply(generation: Generation, error: BaseException) -> None:
    """The model answered, though with nothing that the agent can run."""
    if type(error).__name__ == "AgentParsingError":
        _finish(generation, generation.state)


def _finish(generation: Generation, step: Any) -> None:
    if not generation.silent:
        _read_reply(generation, step.model_output_message, step.token_usage)
        if generation.request is not None and capturing():
            generation.request.prompt = Prompt.of([_message(each) for each in step.model_input_messages])
    end(generation)


def start_last_call(call: Call) -> Generation | None:
    """Out of steps, the agent asks for an answer, and never by a stream."""
    generation = start_call(call)
    if generation is not None and generation.request is not None:
        generation.request.stream = False
    return generation


def finish_last_call(generation: Generation, message: Any) -> None:
    text = message.content[0].get("text", "") if isinstance(message.content, list) and message.content else ""
    if text.startswith(_FAILED_LAST_CALL):
        generation.fail("AgentGenerationError", text)
    elif not generation.silent:
        _read_reply(generation, message, message.token_usage)


def _read_reply(generation: Generation, message: Any, usage: Any) -> None:
    if (reply := generation.reply) is None:
        return
    reply.complete = True
    reply.tool_calls = [RequestedTool(each.function.name, each.id) for each in message.tool_calls or ()]
    if usage is not None:
        reply.usage = usage_of(usage.input_tokens, usage.output_tokens)
    if capturing():
        reply.choices = [Message("assistant", _message(message).parts)]


def _message(message: Any) -> Message:
    content = message.content or []
    blocks = [{"text": content}] if isinstance(content, str) else content
    parts: list[Part] = [Text(block["text"]) if "text" in block else Media("image") for block in blocks]
    for each in message.tool_calls or ():
        parts.append(ToolCall(each.function.name, each.id, each.function.arguments))
    return Message(_ROLES.get(getattr(message.role, "value", message.role), "user"), parts)
