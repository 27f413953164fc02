"""What a task takes with it to another thread or process, for that task alone."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from turntrace.recording import origin
from turntrace.recording.activation import current, within
from turntrace.records import CONTEXT, Identity
from turntrace.util.diagnostics import guard
from turntrace.util.runtime import runtime

# A context that was lost on the way may have forbidden anything.
_UNREADABLE = Identity(enabled=False)


class _Packed(Struct):
    carrier: dict[str, str] | None = None
    context: Identity | None = None


def pack() -> str | None:
    """Return the current run and `turntrace.context` as text, or None outside both."""
    span, context = current(), CONTEXT.get()
    if span is None and context is None:
        return None
    with guard("handing a task its context"):
        if context is not None:
            context = replace(context, metadata=dict(context.metadata))
        carrier = None if span is None else origin.carrier_of(span)
        return msgspec.json.encode(_Packed(carrier, context), enc_hook=str).decode()
    return msgspec.json.encode(_Packed(context=_UNREADABLE)).decode()


@contextmanager
def unpacked(packed: str | None) -> Iterator[None]:
    span = context = None
    if packed is not None and runtime.started:
        context = _UNREADABLE
        with guard("reading a task's context"):
            handover = msgspec.json.decode(packed, type=_Packed)
            span, context = origin.scope_from(handover.carrier or {}), handover.context
    with within(span, context):
        yield


def for_process(task: Callable[..., Any]) -> Callable[..., Any]:
    packed = pack()
    return task if packed is None else _Carried(task, packed)


class _Carried:
    """A task with its context. Unlike a closure, it can be pickled."""

    def __init__(self, task: Callable[..., Any], packed: str) -> None:
        self.task, self.packed = task, packed

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        with unpacked(self.packed):
            return self.task(*args, **kwargs)
