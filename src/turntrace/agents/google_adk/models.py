"""Google ADK: calls to models that no transport sees, and what ADK sends in another's role."""

import json
from typing import Any

import msgspec

from turntrace.adapter import Call, capturing, enclosing
from turntrace.agents.reading import note_chunk, reply_to_fill
from turntrace.model.calls import Reply, Request, RequestedTool
from turntrace.model.messages import Message, Prompt
from turntrace.records import Generation, Run
from turntrace.util.clock import now_ns


def start_call(call: Call) -> Generation | None:
    given, context = call.arg("llm_request"), call.arg("invocation_context")
    if capturing() and (run := enclosing(Run)) is not None:
        run.mixed_roles = run.mixed_roles or _mixes_roles(given.contents, context.session.events)
    if getattr(call.arg("response_generator"), "__qualname__", "") == "Gemini.generate_content_async":
        return None
    mode = context.run_config and context.run_config.streaming_mode
    request = Request(model=given.model, stream=getattr(mode, "name", None) == "SSE")
    return Generation(fallback=True, api="google-adk", request=request, reply=Reply(), state=given)


def _mixes_roles(contents: list[Any], events: list[Any]) -> bool:
    """Other agents' work, code results, memories and some instructions are sent as the user's text."""
    if any(event.actions.compaction for event in events):
        return True
    written = _texts([event.content for event in events if event.author == "user"])
    return not _texts([content for content in contents if content.role != "model"]) <= written


def _texts(contents: list[Any]) -> set[str]:
    return {part.text for content in contents if content for part in content.parts or () if part.text}


def read_response(generation: Generation, response: Any) -> None:
    if (reply := reply_to_fill(generation)) is None:
        return
    read_request(generation)
    parts = (response.content and response.content.parts) or ()
    if response.partial:
        note_chunk(reply, any(part.text or part.function_call for part in parts))
        return
    # ADK runs the tools before it reads on, and their time is not the model's.
    reply.complete, generation.end_ns = True, now_ns()
    reply.model, reply.error_type = response.model_version, response.error_code
    reply.error_text = response.error_message
    calls = (part.function_call for part in parts if part.function_call)
    reply.tool_calls += [RequestedTool(each.name, each.id) for each in calls]
    if response.usage_metadata and response.usage_metadata.prompt_token_count:
        from turntrace.wire.gemini.usage import Counts

        reply.usage = msgspec.json.decode(_raw(response.usage_metadata), type=Counts).usage()
    if parts and capturing():
        from turntrace.wire.gemini.contents import read_entry

        said = [part for message in read_entry(_raw(response.content)) for part in message.parts]
        reply.choices = [Message("assistant", [*(reply.choices[0].parts if reply.choices else ()), *said])]


def read_request(generation: Generation, error: BaseException | None = None) -> None:
    """Put off until it is known that no transport has read the request already."""
    given, request = generation.state, generation.request
    if request is None or request.prompt is not None or generation.silent or not capturing():
        return
    from turntrace.wire.gemini.contents import read_entry, read_system

    system = given.config and given.config.system_instruction
    request.prompt = Prompt(
        history=[_raw(content) for content in given.contents],
        read_entry=read_entry,
        system=msgspec.Raw(json.dumps(system)) if isinstance(system, str) else None,
        read_system=read_system,
    )


def _raw(value: Any) -> msgspec.Raw:
    fields = value.model_dump(mode="json", by_alias=True, exclude_none=True, fallback=str)
    return msgspec.Raw(json.dumps(fields))
