"""Pydantic AI: finds an open run again from any of the SDK's objects that has its ids."""

from collections.abc import Callable
from typing import Any

from turntrace.adapter import Call, Wrap, current, inside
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
    """Return the run, or None if the current span is inside it already."""
    run, span = run_of(holder), current()
    while span is not None and span is not run:
        span = span.parent
    return run if span is None else None


def rejoin(holder: Any) -> Scope | None:
    return None if (run := parent_for(holder)) is None else Scope(parent=run)


def rejoining(target: str, holder_of: Callable[[Call], Any]) -> Wrap:
    """Return a patch that awaits `target` inside its run. It makes no record: a run has dozens."""
    return inside(target, lambda call: parent_for(holder_of(call)))
