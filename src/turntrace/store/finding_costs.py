"""What each finding of a trace cost, from its rows."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import takewhile
from operator import attrgetter
from typing import NamedTuple

from turntrace.model.findings import FAILURES_IN_A_ROW, LOOP_REPEATS, Finding
from turntrace.store.index import Row
from turntrace.store.totals import Totals

_start = attrgetter("start_ns")


class Cost(NamedTuple):
    usd: float | None
    is_lower_bound: bool


class FindingCosts:
    def __init__(self, rows: Sequence[Row]) -> None:
        self._rows = rows

    def __iter__(self) -> Iterator[tuple[Row, Finding, Cost]]:
        for row in self._rows:
            for finding in row.own_findings:
                yield row, finding, self._cost(row, finding)

    def _cost(self, row: Row, finding: Finding) -> Cost:
        if finding.code == "cache_miss":
            return Cost(finding.cost, False)
        if finding.code == "large_result":
            return Cost(row.large_result_cost, True)  # Later calls pay for it again.
        totals = Totals.of(self._repeating_calls(row, finding) if row.kind == "tool" else [row])
        # Of a cycle, only the calls that asked for this one tool count.
        is_short = finding.code == "loop" or bool(totals.unpriced or totals.partial_cost)
        return Cost(totals.cost, is_short)

    def _repeating_calls(self, tool: Row, finding: Finding) -> list[Row]:
        """Return the model calls that asked for a looping or failing tool again."""
        uses = self._uses[self._agent_of(tool), tool.subject]
        after = bisect_right(uses, tool.start_ns, key=_start)
        is_loop = finding.code == "loop"
        streak = uses[max(0, after - (LOOP_REPEATS if is_loop else FAILURES_IN_A_ROW)) : after]
        streak += takewhile(lambda use: use.repeats_loop if is_loop else use.outcome == "error", uses[after:])
        askers = {call.span_id: call for call in map(self._asker, streak) if call}
        return [*askers.values()][1:]

    def _asker(self, tool: Row) -> Row | None:
        """Return the call that a tool stands under, or else the last to begin before it."""
        before = bisect_right(self._calls, tool.start_ns, key=_start)
        return self._calls_by_id.get(tool.parent_id) or (self._calls[before - 1] if before else None)

    def _agent_of(self, tool: Row) -> str | None:
        return call.agent if (call := self._asker(tool)) else None

    @cached_property
    def _calls(self) -> list[Row]:
        return sorted((row for row in self._rows if row.kind == "call"), key=_start)

    @cached_property
    def _calls_by_id(self) -> dict[int, Row]:
        return {call.span_id: call for call in self._calls}

    @cached_property
    def _uses(self) -> dict[tuple[str | None, str | None], list[Row]]:
        """The tools' rows in order of time, by agent and tool."""
        found = defaultdict(list)
        for tool in sorted((row for row in self._rows if row.kind == "tool"), key=_start):
            found[self._agent_of(tool), tool.subject].append(tool)
        return found
