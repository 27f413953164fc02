"""The scores that every prompt gets."""

from turntrace.finished import Score
from turntrace.records import Generation, Run, Span, Tally, Tool


def count(span: Span) -> None:
    """Add `span` to its outermost run's tally."""
    root = span if isinstance(span, Run) and span.run is None else span.run
    if root is None:
        return
    while root.run is not None:
        root = root.run
    tally = root.tally = root.tally or Tally()
    failed = span.outcome == "error"
    if isinstance(span, Tool) and span.outcome != "paused":
        tally.tool_calls += 1
        tally.tool_errors += failed
    elif isinstance(span, Generation) and span.purpose is None and not span.under_tool:
        tally.turns += 1
    tally.errors += failed


def values(span: Span) -> dict[str, bool | float]:
    if isinstance(span, Tool):
        return {"tool_is_error": True} if span.outcome == "error" else {}
    # A run that joins another process's trace must not replace that trace's scores.
    if not isinstance(span, Run) or span.tally is None or span.trace.parent_is_ours:
        return {}
    tally = span.tally
    return {
        "tool_call_count": tally.tool_calls,
        "turn_count": tally.turns,
        "total_tool_errors": tally.tool_errors,
        "tool_success_rate": 1 - tally.tool_errors / tally.tool_calls if tally.tool_calls else 1.0,
        "session_had_errors": tally.errors > 0,
    }


def score_of(span: Span, name: str, value: bool | float) -> Score:
    return Score(
        id=f"{span.trace.id:032x}-{span.span_id:016x}-{name}",
        time_ns=span.end_ns,
        name=name,
        value=value,
        trace_id=span.trace.id,
        span_id=span.span_id if isinstance(span, Tool) else 0,
    )
