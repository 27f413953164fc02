"""What a task takes with it to another thread or process, for that task alone."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from turntrace.recording import origin
from turntrace.recording.activation import CURRENT, current
from turntrace.records import CONTEXT, Generation, Identity, Scope, Span
from turntrace.util.diagnostics import guard
from turntrace.util.runtime import runtime

# A context that was lost on the way may have forbidden anything.
_UNREADABLE = Identity(enabled=False)
# Then a pool's thread begins with the context of whoever caused it to start, which each task must hide.
_THREADS_INHERIT = getattr(sys.flags, "thread_inherit_context", False)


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


@contextmanager
def within(span: Span | None, context: Identity | None) -> Iterator[None]:
    tokens = CURRENT.set(span), CONTEXT.set(context)
    try:
        yield
    finally:
        CURRENT.reset(tokens[0])
        CONTEXT.reset(tokens[1])


def for_thread(task: Callable[..., Any]) -> Callable[..., Any]:
    span, context = current(), CONTEXT.get()
    if span is None and context is None and not _THREADS_INHERIT:
        return task
    if span is not None and not isinstance(span, Generation):
        # A scope never ends, so the task stays under `span` even if it runs after that has ended.
        span = Scope(parent=span, trace=span.trace, pipeline=span.pipeline, run=span.run, context=context)

    def carried(*args: Any, **kwargs: Any) -> Any:
        with within(span, context):
            return task(*args, **kwargs)

    return carried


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
