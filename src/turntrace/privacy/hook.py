"""The user's own redaction function, which sees each record last."""

import pkgutil
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from turntrace.model.finished import FinishedLog, FinishedSpan, Score
from turntrace.privacy.shapes import media_token
from turntrace.records import CONTEXT, Identity
from turntrace.util import forks
from turntrace.util.diagnostics import suppress, warn_once

Item = TypeVar("Item", FinishedSpan, FinishedLog, Score)

_SHOWN: dict[type, tuple[str, tuple[str, ...]]] = {
    FinishedSpan: ("span", ("name", "attributes", "events", "status_message")),
    FinishedLog: ("log", ("name", "attributes")),
    Score: ("score", ("name", "value", "comment")),
}
_importing: set[str] = set()


class Hook:
    def __init__(self, function: str | Callable[..., Any]) -> None:
        self._function = function

    def apply(self, item: Item, bare: Item, destination: str) -> Item | None:
        """Return `item` as the function edits it. If that fails, return `bare`, which has no content."""
        kind, fields = _SHOWN[type(item)]
        record = {name: msgspec.to_builtins(getattr(item, name)) for name in fields}
        # Tracing a model call that the function makes would call it again, for ever.
        token = CONTEXT.set(Identity(enabled=False))
        try:
            if isinstance(self._function, str):
                self._function = imported(self._function)
            assert callable(self._function)
            edited = self._function({"type": kind, "destination": destination, **record})
            return None if edited is None else _checked(item, {name: edited[name] for name in fields})
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            doing = "be imported" if isinstance(self._function, str) else "process a record"
            # The error's own text may quote content.
            warn_once(
                f"the TURNTRACE_REDACT function could not {doing} ({type(error).__name__}), "
                "so content is dropped",
                key="redact",
            )
            return bare
        finally:
            CONTEXT.reset(token)


def imported(name: str) -> Any:
    _importing.add(name)
    try:
        return pkgutil.resolve_name(name)
    finally:
        _importing.discard(name)


def _finish_imports() -> None:
    """Wait before a fork, as the child would hang on a module that another thread is importing."""
    for name in list(_importing):
        with suppress(Exception):
            pkgutil.resolve_name(name)


def _checked(item: Item, edits: dict[str, Any]) -> Item:
    """Apply the edits by way of JSON, which refuses whatever a destination could not encode."""
    if "attributes" in edits:
        edits["attributes"] = {key: value for key, value in edits["attributes"].items() if value is not None}
    types = {field.name: field.type for field in msgspec.structs.fields(item)}
    edits = {
        name: msgspec.json.decode(msgspec.json.encode(value), type=types[name])
        for name, value in edits.items()
    }
    edited = replace(item, **edits)
    if isinstance(edited, FinishedSpan) and edited.media:
        texts = [value for value in edited.attributes.values() if isinstance(value, str)]
        edited.media = [each for each in edited.media if any(media_token(each) in text for text in texts)]
    return edited


forks.register(forks.Step.REDACT_IMPORT, before=_finish_imports)
