"""The steps that make up the input and the output of Interactions, and their neutral form."""

from typing import Any

from turntrace.model.messages import Message, Part, Text, Thinking, ToolCall, ToolResult
from turntrace.wire.decoding import Decoder, Shape, as_raw
from turntrace.wire.normalize import by_speaker, inline_media, media_at, role_of, tool_result

_SPEAKERS = {"user_input": "user", "system_input": "system", "model_output": "model", "thought": "model"}


class Step(Shape):
    """A step, a piece of content inside one, or a delta of either."""

    type: str | None = None
    role: str | None = None
    text: str | None = None
    content: "list[Step] | Step | str | None" = None
    summary: "list[Step] | None" = None
    id: str | None = None
    name: str | None = None
    arguments: Any = None
    call_id: str | None = None
    result: Any = None
    is_error: bool | None = None
    data: str | None = None
    uri: str | None = None
    mime_type: str | None = None


_read_step: Decoder[Step | str] = Decoder(Step | str)
_read_steps = Decoder(list[Step])


def read_entry(raw: bytes) -> list[Message]:
    step = _read_step(raw)
    if not isinstance(step, Step):
        return by_speaker("user", parts_of(step))
    kind = step.type or ""
    speaker = "model" if kind.endswith(("_call", "_result")) else _SPEAKERS.get(kind, step.role)
    if speaker is None and step.content is not None:
        speaker = kind or None  # A kind of step that we do not know is not the user's.
    return by_speaker(role_of(speaker), parts_of(step))


def parts_of(step: list[Step] | Step | str | None) -> list[Part]:
    if isinstance(step, list):
        return [part for each in step for part in parts_of(each)]
    if not isinstance(step, Step):
        return [Text(step)] if step else []
    kind = step.type or ""
    if kind.startswith("thought"):
        texts = parts_of(step.summary or step.content)
        return [Thinking(part.text) for part in texts if isinstance(part, Text)]
    if kind.endswith("_call"):
        return [
            ToolCall(
                step.name or kind.removesuffix("_call"), step.id, step.arguments, kind != "function_call"
            )
        ]
    if kind == "function_result" and (parts := parts_of(_read_steps(as_raw(step.result)))):
        return [tool_result(step.call_id, parts, bool(step.is_error))]
    if kind.endswith("_result"):
        return [ToolResult(step.call_id, step.result, [], bool(step.is_error), kind != "function_result")]
    if step.data:
        return [inline_media(step.data, None, step.mime_type)]
    return [media_at(step.uri, None, step.mime_type)] if step.uri else parts_of(step.text or step.content)
