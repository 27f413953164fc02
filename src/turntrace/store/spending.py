"""Where one trace's time and money went."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from operator import attrgetter
from typing import Literal, NamedTuple, get_args

from turntrace.model import keys
from turntrace.store.changes import previous_calls
from turntrace.store.index import input_cost
from turntrace.store.trace import StoredSpan, StoredTrace

# Where several overlap, the time goes to the first: so a subagent's calls are not its tool's time.
Activity = Literal["generating", "first_token", "whole_reply", "tools", "app"]
_ACTIVITIES: tuple[Activity, ...] = get_args(Activity)
MAX_PRICED_RESULTS = 20  # Pricing one takes a pass over the calls after it.


class ToolResults(NamedTuple):
    """What the tools between two calls added to the input."""

    tools: list[StoredSpan]
    tokens: int
    calls: int  # How many calls were sent it.
    cost: float | None  # An estimate: its tokens at the prices that those calls paid for input.


def time_by_activity(trace: StoredTrace) -> dict[Activity, float]:
    """Split the trace's seconds, counting each moment once."""
    edges = sorted(
        (time_ns, step, activity)
        for span in trace.spans
        for activity, start_ns, end_ns in _periods(span)
        for time_ns, step in ((start_ns, 1), (end_ns, -1))
    )
    seconds = dict.fromkeys(_ACTIVITIES, 0.0)
    active: Counter[Activity] = Counter()
    last_ns = edges[0][0]
    for time_ns, step, activity in edges:
        current: Activity = next((each for each in _ACTIVITIES if active[each] > 0), "app")
        seconds[current] += (time_ns - last_ns) / 1e9
        active[activity] += step
        last_ns = time_ns
    return seconds


def dearest_call(trace: StoredTrace) -> StoredSpan | None:
    return max((call for call in trace.calls if call.cost), key=attrgetter("cost"), default=None)


def dearest_results(trace: StoredTrace) -> ToolResults | None:
    """Return the tool results that cost most, counting every later call that was sent them again."""
    previous = previous_calls(trace)
    tools_after = defaultdict(list)
    following = {}
    for span in sorted(trace.spans, key=attrgetter("start_ns")):
        if (earlier := previous.get(span.span_id)) is None:
            continue
        if span.kind == "tool" and span.timed_seconds is not None:
            tools_after[earlier.span_id].append(span)
        # A history that shrank was trimmed or compacted, and may no longer hold the result.
        elif span.kind == "call" and earlier.input is not None and (span.input or 0) > earlier.input:
            following[earlier.span_id] = span
    found = []
    readers: Counter[int] = Counter()
    for span_id, call in reversed(following.items()):
        earlier = previous[call.span_id]
        readers[span_id] = 1 + readers[call.span_id]
        tokens = (call.input or 0) - (earlier.input or 0) - (earlier.output or 0) + earlier.reasoning
        if tools_after[span_id] and tokens > 0:
            found.append((ToolResults(tools_after[span_id], tokens, readers[span_id], None), call))
    found.sort(key=lambda each: -each[0].tokens * each[0].calls)
    priced = (
        results._replace(cost=_price(results.tokens, call, following))
        for results, call in found[:MAX_PRICED_RESULTS]
    )
    return max(priced, key=lambda results: results.cost or 0.0, default=None)


def _periods(span: StoredSpan) -> Iterator[tuple[Activity, int, int]]:
    if span.kind != "call":
        yield "tools" if span.kind == "tool" else "app", span.start_ns, span.end_ns
    elif span.first_token is None:
        yield "whole_reply", span.start_ns, span.end_ns
    else:
        first_ns = min(span.end_ns, span.start_ns + max(0, round(span.first_token * 1e9)))
        yield "first_token", span.start_ns, first_ns
        yield "generating", first_ns, span.end_ns


def _price(tokens: int, first: StoredSpan, following: dict[int, StoredSpan]) -> float | None:
    """Price the last `tokens` of `first`'s input, there and in each call that follows it."""
    start, cost = (first.input or 0) - tokens, 0.0
    call: StoredSpan | None = first
    while call:
        paid = input_cost(call, call.source.attributes.get(keys.COST_DETAILS), start, tokens)
        if paid is None:
            return None
        cost += paid
        call = following.get(call.span_id)
    return cost
