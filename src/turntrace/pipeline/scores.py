"""The scores that every prompt gets."""

from turntrace.model.finished import Score
from turntrace.pipeline.identity import outermost_run
from turntrace.records import Generation, Span, Tally, Tool

Values = dict[str, bool | float]  # By the score's name.


def count(span: Span) -> Values | None:
    """Add `span` to the tally of its unit, else of the outermost run. Return its own scores, if any."""
    failed, run, root = span.outcome == "error", outermost_run(span), span.trace.root
    if (owner := root or run) is not None:
        tally = owner.tally = owner.tally or Tally()
        tally.errors += failed
        if isinstance(span, Generation):
            tally.turns += span.purpose is None and not span.under_tool
        elif isinstance(span, Tool) and span.outcome != "paused":
            tally.tool_calls += 1
            tally.tool_errors += failed
            tally.unknown_tools += span.outcome == "unknown"
        elif span is run and (root is None or root.silent):
            # A tool's run, or one that joins another process's trace, must not replace the prompt's scores.
            return None if span.under_tool or span.trace.parent_is_ours else _of_prompt(tally)
    return {"tool_is_error": True} if failed and isinstance(span, Tool) else None


def _of_prompt(tally: Tally) -> Values:
    values: Values = {
        "tool_call_count": tally.tool_calls,
        "turn_count": tally.turns,
        "total_tool_errors": tally.tool_errors,
        "tool_success_rate": 1 - tally.tool_errors / tally.tool_calls if tally.tool_calls else 1.0,
        "session_had_errors": tally.errors > 0,
    }
    if tally.unknown_tools:
        del values["tool_success_rate"]
    return values


def score_of(span: Span, name: str, value: bool | float, environment: object) -> Score:
    return Score(
        id=f"{span.trace.id:032x}-{span.span_id:016x}-{name}",
        time_ns=span.end_ns + span.trace.wall_offset_ns,
        name=name,
        value=value,
        trace_id=span.trace.id,
        span_id=span.span_id if isinstance(span, Tool) else 0,
        environment=str(environment) if environment else None,
    )
