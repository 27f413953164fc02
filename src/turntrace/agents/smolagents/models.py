"""smolagents: calls to models that no transport sees, such as test and in-process ones."""

from typing import Any

from turntrace.adapter import ModelReader, end, is_a
from turntrace.agents.reading import text_in, usage_of
from turntrace.model.messages import Media, Message, Part, Prompt, Role, Text, ToolCall

_ROLES: dict[str, Role] = {"system": "system", "assistant": "assistant", "tool-call": "assistant"}
_FAILED_LAST_CALL = "Error in generating final LLM output"


class StepCall(ModelReader):
    """The model call that begins a step. The step's record has its request and its reply."""

    api = "smolagents"
    on_the_wire = tuple(
        f"smolagents.models.{name}Model" for name in ("OpenAI", "AzureOpenAI", "AmazonBedrock")
    )
    name_fields = ("model_id",)
    reads_prompt_late = True
    step: Any = None

    def find_model(self) -> Any:
        return self.call.instance.model

    def streams(self) -> bool:
        return bool(self.call.instance.stream_outputs)

    def prompt(self) -> Prompt | None:
        return Prompt.of([_message(each) for each in self.step.model_input_messages]) if self.step else None

    def each(self, event: Any) -> None:
        if is_a(event, "ChatMessageStreamDelta"):
            self.note_chunk(event.content or event.tool_calls)
        else:
            self.step = self.call.arg("memory_step") or event  # A plan comes as a step of its own.
            self.read_reply(self.step.model_output_message, self.step.token_usage)
            end(self.generation)

    def raised(self, error: BaseException) -> None:
        if is_a(error, "AgentParsingError"):  # The model answered, with nothing that the agent can run.
            self.each(None)

    def read_reply(self, message: Any, usage: Any) -> None:
        self.answer(_message(message).parts, usage and usage_of(usage.input_tokens, usage.output_tokens))


class LastCall(StepCall):
    """The call by which an agent that is out of steps asks for an answer."""

    def streams(self) -> bool:
        return False

    def finish(self, message: Any) -> None:
        if (text := text_in([message]) or "").startswith(_FAILED_LAST_CALL):
            self.generation.fail("AgentGenerationError", text)
        else:
            self.read_reply(message, message.token_usage)


def _message(message: Any) -> Message:
    content = message.content or []
    blocks = [{"text": content}] if isinstance(content, str) else content
    parts: list[Part] = [Text(block["text"]) if "text" in block else Media("image") for block in blocks]
    for each in message.tool_calls or ():
        parts.append(ToolCall(each.function.name, each.id, each.function.arguments))
    return Message(_ROLES.get(getattr(message.role, "value", message.role), "user"), parts)
