"""Durable code, which its engine may stop, and run again from a history in any process.

Each execution gives its spans the same ids, and only the one in which a span really ends exports it.
"""

import random
from abc import ABC, abstractmethod
from contextvars import ContextVar

from turntrace.records import Identity, Root, Run, Span
from turntrace.util.clock import from_wall


class Execution(ABC):
    limits: Identity | None = None  # Restrictions for all of it, whichever of its tasks brought them.

    def __init__(self, seed: str) -> None:
        self._ids = random.Random(seed)

    @abstractmethod
    def is_live(self) -> bool:
        """Return whether the running code is this execution's, and doing its work for the first time."""

    @abstractmethod
    def history_time_ns(self) -> int:
        """Return the wall time at which the running code first ran."""

    def adopt(self, span: Span) -> None:
        """Give a span that is starting the ids and the start time that it has in every execution."""
        trace = span.trace
        trace.execution = self
        span.span_id, trace_id = self._ids.getrandbits(64), self._ids.getrandbits(128)
        has_chosen_id = isinstance(span, Root) and span.id_was_chosen
        if trace.root is not None:
            trace.root.id_was_handed_on = True
        elif span.parent is None and not trace.parent_id and not has_chosen_id:
            trace.id = trace_id
        if not self.is_live():
            span.start_ns = from_wall(self.history_time_ns())

    def finish(self, span: Span) -> None:
        """Apply the restrictions to a span that is ending, or leave it to another execution."""
        if self.limits is not None:
            span.context = (span.context or self.limits).over(Identity(privacy=self.limits.privacy))
            if isinstance(span, Run):
                span.identity = None
        if self.is_live():
            return
        if isinstance(span, Root):
            span.ends_elsewhere = True
        else:
            span.silent = span.silent or "elsewhere"


EXECUTION: ContextVar[Execution | None] = ContextVar("turntrace.execution", default=None)


def is_replaying() -> bool:
    return (execution := EXECUTION.get()) is not None and not execution.is_live()
