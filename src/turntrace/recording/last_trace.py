"""Remembers the trace that each thread and task began last."""

import threading
from contextvars import ContextVar

from msgspec import Struct, field

from turntrace.model.blocks import task_or_thread
from turntrace.records import Span


class _Begun(Struct):
    span: Span | None
    owner: object = field(default_factory=task_or_thread)


_BEGUN: ContextVar[_Begun | None] = ContextVar("turntrace.last_trace", default=None)
# For code that waits for an event loop, as with `asyncio.run` or an SDK's `run_sync`.
_by_tasks = threading.local()


def note(span: Span) -> None:
    if (expected := _BEGUN.get()) is not None and expected.span is None:
        expected.span = span
    _BEGUN.set(begun := _Begun(span))
    if type(begun.owner) is not int:
        _by_tasks.span = span


def expect_trace() -> None:
    """Count as this task's own the trace of a task that it is about to start."""
    _BEGUN.set(_Begun(None))


def first_span() -> Span | None:
    """Return the span that began the latest trace of this thread or task."""
    begun, me = _BEGUN.get(), task_or_thread()
    own = begun.span if begun is not None and begun.owner == me else None
    spans = (own, getattr(_by_tasks, "span", None) if type(me) is int else None)
    return max(filter(None, spans), key=lambda span: span.start_ns, default=None)
