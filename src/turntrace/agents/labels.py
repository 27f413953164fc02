"""Copies the tags and metadata that an app gives its SDK for tracing."""

from collections.abc import Mapping
from typing import Any

import msgspec

from turntrace.adapter import suppress, warn_once

# Every span repeats them, and some backends drop a span's attributes after the 128th.
MAX_METADATA_KEYS = 50


def tags_of(given: object) -> tuple[str, ...]:
    """Return one tag or several as texts, each once."""
    tags = given if isinstance(given, list | tuple | set | frozenset) else [given]
    return tuple(dict.fromkeys(_text(tag) for tag in tags if tag not in (None, "")))


def metadata_of(given: object, internal: tuple[str, ...] = ()) -> dict[str, Any]:
    """Return a mapping's JSON values as they are now, without the keys that begin like one of `internal`.

    Other values, such as a client or a callback, are the app's working objects and no labels.
    """
    found: dict[str, Any] = {}
    for key, value in given.items() if isinstance(given, Mapping) else ():
        if value is None or str(key).startswith(internal):
            continue
        if len(found) == MAX_METADATA_KEYS:
            warn_once(
                f"an SDK was given more than {MAX_METADATA_KEYS} keys of metadata; the rest are not sent"
            )
            break
        with suppress(TypeError, ValueError, RecursionError):
            found[_text(key)] = _copied(value)
    return found


def _copied(value: object) -> object:
    plain = msgspec.to_builtins(value, str_keys=True)  # A UUID, a date or an enum becomes a plain value.
    if isinstance(plain, str):
        return _text(plain)
    return plain if isinstance(plain, int | float) else msgspec.json.encode(plain).decode()


def _text(value: object) -> str:
    return str(value).encode(errors="replace").decode()
