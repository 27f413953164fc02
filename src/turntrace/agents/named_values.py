"""Finds the user's prompt among the named inputs of a program, which may also hold documents and history."""

from collections.abc import Iterable
from typing import Any

# The likeliest first.
PROMPT_NAMES = (
    *("user_msg", "user_input", "user_message", "user_request"),
    *("question", "query", "input", "prompt", "message", "request", "task", "topic"),
)
_GATHERED_NAMES = (
    "context",
    "document",
    "passage",
    "history",
    "trajectory",
    "observation",
    "result",
    "template",
)


def prompt_among(inputs: Iterable[tuple[str, Any]]) -> str | None:
    """Return the text that is named as a prompt, else the only one not named as gathered material."""
    texts = [(name, value) for name, value in inputs if isinstance(value, str) and value]
    by_name = dict(reversed(texts))
    if named := next(filter(None, map(by_name.get, PROMPT_NAMES)), None):
        return named
    others = {text for name, text in texts if not any(word in name for word in _GATHERED_NAMES)}
    return others.pop() if len(others) == 1 else None
