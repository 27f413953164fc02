"""What the adapters of several SDKs read in the same way."""

from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import Any

from turntrace.model.calls import Usage, possible_usage


def field(value: Any, name: str) -> Any:
    """Return a field of an object or a dict. SDKs take most things as either."""
    return value.get(name) if isinstance(value, dict) else getattr(value, name, None)


def listed(value: Any) -> list[Any]:
    """Return a list's or a tuple's items, or any other value as the only one."""
    return list(value) if isinstance(value, list | tuple) else [value]


def _has_user_role(message: Any) -> bool:
    return bool(field(message, "role") == "user")


def prompt_messages(messages: Sequence[Any], is_users: Callable[[Any], bool] = _has_user_role) -> list[Any]:
    """Return the user's messages at the end of a list, which are this prompt."""
    return list(takewhile(is_users, reversed(messages)))[::-1]


def text_in(messages: Sequence[Any]) -> str | None:
    return text_of([part for message in messages for part in listed(field(message, "content"))])


def text_of(content: Any) -> str | None:
    """Join the text of a message's content: a text, or a list of texts and parts that may have one."""
    texts = (part if isinstance(part, str) else field(part, "text") for part in listed(content))
    return "\n".join(text for text in texts if text and isinstance(text, str)) or None


def usage_of(given: int, output: int, read: int = 0, written: int = 0, reasoning: int = 0) -> Usage | None:
    """Return the usage of a call. `given` includes the cached tokens, unless it is too small to."""
    read, written = max(0, read), max(0, written)
    usage = Usage(
        input=given - read - written if given >= read + written else given,
        cache_read=read,
        cache_write=written,
        output=output,
        reasoning=min(reasoning, output),
    )
    return possible_usage(usage)
