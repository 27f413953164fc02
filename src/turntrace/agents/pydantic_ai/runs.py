"""Pydantic AI: finds an open run again from any of the SDK's objects that has its ids."""

from typing import Any

from turntrace.adapter import current
from turntrace.records import Scope, Span

Key = tuple[str, str]

_runs: dict[Key, Span] = {}


def remember(holder: Any, run: Span) -> Key:
    key = (holder.conversation_id, holder.run_id)
    _runs[key] = run
    return key


def forget(key: Key, run: Span) -> None:
    if _runs.get(key) is run:
        _runs.pop(key, None)


def run_of(holder: Any) -> Span | None:
    run = None if holder is None else _runs.get((holder.conversation_id, holder.run_id))
    return None if run is None or run.ended else run


def parent_for(holder: Any) -> Span | None:
    """The run, unless the current span is inside it already."""
    run, span = run_of(holder), current()
    while span is not None and span is not run:
        span = span.parent
    return run if span is None else None


def rejoin(holder: Any) -> Scope | None:
    return None if (run := parent_for(holder)) is None else Scope(parent=run)
