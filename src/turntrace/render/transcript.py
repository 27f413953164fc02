"""Reads a trace's captured content as one conversation, in which each thing is said once."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from turntrace.model import keys
from turntrace.store.tree import Node

_INPUTS = (keys.INPUT_MESSAGES, keys.TOOL_ARGUMENTS, keys.OBSERVATION_INPUT, "input.value")
_OUTPUTS = (
    keys.OUTPUT_MESSAGES,
    keys.TOOL_RESULT,
    keys.OBSERVATION_OUTPUT,
    "output.value",
)


class Said(NamedTuple):
    speaker: str  # system, user, assistant, thinking, call, result or error
    text: str
    call_id: str | None = None


def transcript(nodes: list[Node]) -> Iterator[Said]:
    """Every request repeats the history, so of an input only what is new is kept.

    What is said again counts as new: a history that holds it three times tells of three occasions.
    """
    seen: Counter[tuple[str, str]] = Counter()
    errors_below: dict[int, set[str]] = {}
    # A tool's own span tells its call and its result best. Without an id, only the words match them.
    without_id: set[tuple[str, str]] = set()
    for node in nodes:
        if node.row.kind == "tool" and _call_id(node) is None:
            without_id.update(_wording(said) for said, _ in (*_opening(node), *_closing(node)))
        elif node.row.kind == "tool" and _first(node, _INPUTS) is not None:
            seen["call", str(_call_id(node))] += 1
    for node, closing in _visits(nodes):
        here: Counter[tuple[str, str]] = Counter()
        for said, repeats in _closing(node) if closing else _opening(node):
            mark = (said.speaker, said.call_id or said.text.strip())
            here[mark] += 1
            told = here[mark] <= seen[mark] or (without_id and said.call_id and _wording(said) in without_id)
            if said.text.strip() and not (repeats and told):
                seen[mark] += 1
                yield said
        if closing:
            # A run repeats the error of the call that ended it.
            below, error = errors_below.pop(node.span.span_id, set()), node.error_text.strip()
            if error and error not in below:
                yield Said("error", error)
            errors_below.setdefault(node.span.parent_id, set()).update(below, [error])


def _wording(said: Said) -> tuple[str, str]:
    return said.speaker, "".join(said.text.split())


def _visits(nodes: list[Node]) -> Iterator[tuple[Node, bool]]:
    """Each node as it opens, and again once everything under it is done."""
    above: list[Node] = []
    for node in nodes:
        while above and above[-1].span.span_id != node.span.parent_id:
            yield above.pop(), True
        yield node, False
        above.append(node)
    while above:
        yield above.pop(), True


def _opening(node: Node) -> Iterator[tuple[Said, bool]]:
    given = _first(node, _INPUTS)
    if node.row.kind == "tool" and given is not None:
        yield Said("call", f"{node.row.subject} {given}", _call_id(node)), False
    elif node.row.kind == "run":
        yield from ((said, False) for said in _messages(given, "user"))
    elif node.row.kind == "call":
        instructions = _first(node, (keys.SYSTEM_INSTRUCTIONS,))
        for said in (*_messages(instructions, "system"), *_messages(given, "user")):
            yield said, True
        for said in _messages(_first(node, _OUTPUTS), "assistant"):
            yield said, said.speaker == "call"


def _closing(node: Node) -> Iterator[tuple[Said, bool]]:
    result = _first(node, _OUTPUTS)
    if node.row.kind == "tool" and result is not None:
        yield Said("result", result, _call_id(node)), False
    elif node.row.kind == "run":
        yield from ((said, True) for said in _messages(result, "assistant"))


def _first(node: Node, keys: tuple[str, ...]) -> str | None:
    return next((str(node.span.attributes[key]) for key in keys if key in node.span.attributes), None)


def _call_id(node: Node) -> str | None:
    return _first(node, (keys.TOOL_CALL_ID,))


def _messages(content: str | None, role: str) -> Iterator[Said]:
    """GenAI messages or parts, or the chat messages that Langfuse is sent. Anything else is plain text."""
    if content is None:
        return
    try:
        value = json.loads(content)
    except (ValueError, RecursionError):
        value = content
    listed = _listed(value.get("messages", value) if isinstance(value, dict) else value)
    if not all(isinstance(each, dict) and ("role" in each or "type" in each) for each in listed):
        yield Said(role, value if isinstance(value, str) else content)
        return
    for message in listed:
        if "role" not in message:
            yield _part(message, role)
            continue
        speaker = {"tool": "result", "developer": "system"}.get(str(message["role"]), str(message["role"]))
        for key in ("thinking", "parts", "content", "tool_calls"):
            for part in _listed(message.get(key)):
                said = _part(part, speaker)
                yield said._replace(call_id=said.call_id or _id(message, "tool_call_id"))


def _part(part: Any, speaker: str) -> Said:
    if not isinstance(part, dict):
        return Said(speaker, _text(part))
    kind = str(part.get("type"))
    if kind in ("reasoning", "thinking"):
        return Said("thinking", _text(part.get("content")))
    if kind.endswith("tool_call_response"):
        return Said("result", _text(part.get("response")), _id(part, "id"))
    if kind.endswith("tool_call") or isinstance(part.get("function"), dict):
        call = part["function"] if kind == "function" else part
        return Said("call", f"{call.get('name')} {_text(call.get('arguments'))}", _id(part, "id"))
    if kind in ("text", "compaction"):
        return Said(speaker, _text(part.get("content", part.get("text"))))
    return Said(speaker, f"[{part.get('mime_type') or kind}]")


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _id(holder: dict[str, Any], key: str) -> str | None:
    return None if holder.get(key) is None else str(holder[key])


def _text(value: Any) -> str:
    return value if isinstance(value, str) else "" if value is None else json.dumps(value, ensure_ascii=False)
