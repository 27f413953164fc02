"""Reads LangChain's inputs and messages, in each of the forms that an app may give them."""

from typing import Any

from msgspec import Struct

from turntrace.agents.named_values import PROMPT_NAMES
from turntrace.agents.reading import field, prompt_messages
from turntrace.records import Run


class Chain(Struct):
    """Notes on the run of a runnable or chain."""

    answer_key: str | None = None  # Where a classic chain's result has its answer.
    streamed: list[str] = []  # The pieces of a streamed answer.
    tool_result: Any = None  # The latest.


def prompt_of(given: Any) -> Any:
    """Return what the user wrote: the last messages if they are the user's, or an input's plain fields."""
    messages = given if isinstance(given, list) else field(given, "messages")
    if messages or hasattr(given, "content"):
        messages = messages if isinstance(messages, list) else [messages or given]
        own = prompt_messages(messages, lambda each: _role_and_text(each)[0] in ("user", "human"))
        return "\n".join(text for _, text in map(_role_and_text, own)) or None
    fields = given if isinstance(given, dict) else getattr(given, "__dict__", None)
    if fields is None:
        return given
    # A list may be the history, or documents.
    plain = {key: value for key, value in fields.items() if isinstance(value, str | int | float)}
    if named := next(filter(None, map(plain.get, PROMPT_NAMES)), None):
        return named  # The other fields are then apt to be its context.
    only, *others = plain.values() or [None]
    return plain if others or not isinstance(only, str | None) else only


def set_output(run: Run, result: Any) -> None:
    """Set the output to the structured result or the last answer, or else to all of `result`."""
    messages = result if isinstance(result, list) else field(result, "messages")
    last = messages[-1] if isinstance(messages, list) and messages else result
    role, text = _role_and_text(last)
    if (structured := field(result, "structured_response")) is not None:
        run.output = structured
    elif role in ("ai", "assistant", "AIMessageChunk", "tool"):
        run.output, run.output_is_state = text or None, role == "tool"
    else:
        run.output, run.output_is_state = result, isinstance(result, dict | list)


def text_of(content: Any) -> str:
    if not isinstance(content, list):
        return content if isinstance(content, str) else ""
    blocks = (block if isinstance(block, dict) else {"type": "text", "text": block} for block in content)
    return "".join(text_of(block.get("text")) for block in blocks if block.get("type") in _TEXT_BLOCKS)


def _role_and_text(message: Any) -> tuple[Any, str]:
    if isinstance(message, str):
        return "user", message
    if isinstance(message, tuple | list) and len(message) == 2:
        return message[0], text_of(message[1])
    return field(message, "role") or field(message, "type"), text_of(field(message, "content"))


_TEXT_BLOCKS = ("text", "input_text", "output_text")
