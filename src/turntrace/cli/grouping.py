"""Adds up the store's rows by model, session, agent, tool or day, in one pass."""

from array import array
from collections.abc import Callable, Iterable
from functools import lru_cache
from math import ceil
from operator import attrgetter
from typing import Any

from msgspec import Struct, field

from turntrace.render.text import moment
from turntrace.store.index import Row
from turntrace.store.totals import Totals

# Every time zone's midnight falls on a quarter of an hour.
_QUARTER_NS = 900 * 10**9


class Group(Struct, gc=False):
    """`durations` has one entry for each call: of a model or, by tool, of that tool."""

    totals: Totals = field(default_factory=Totals)
    errors: int = 0
    durations: "array[float]" = field(default_factory=lambda: array("f"))
    first_tokens: "array[float]" = field(default_factory=lambda: array("f"))

    def time(self, row: Row) -> None:
        self.errors += row.outcome == "error"
        self.durations.append((row.end_ns - row.start_ns) / 1e9)
        if row.first_token is not None:
            self.first_tokens.append(row.first_token)

    def absorb(self, other: "Group") -> None:
        self.totals.absorb(other.totals)
        self.errors += other.errors
        self.durations += other.durations
        self.first_tokens += other.first_tokens

    def figures(self) -> dict[str, Any]:
        calls = len(self.durations)
        return {
            "calls": calls,
            **self.totals.figures(),
            "errors": self.errors,
            "error_rate": self.errors / calls if calls else None,
            **_percentiles("duration", self.durations),
            **_percentiles("first_token", self.first_tokens),
        }


def grouped(batches: Iterable[list[Row]], by: str, since_ns: int) -> dict[str | None, Group]:
    if by == "tool":
        return _by_tool(batches, since_ns)
    key_of: Callable[[Row], str | None] = attrgetter("subject" if by == "model" else by)
    if by == "day":
        key_of = lambda row: _day(row.start_ns // _QUARTER_NS)  # noqa: E731
    groups: dict[str | None, Group] = {}
    for rows in batches:
        for row in rows:
            if row.kind == "call" and row.start_ns >= since_ns:
                key = key_of(row)
                group = groups.get(key) or groups.setdefault(key, Group())
                group.totals.add(row)
                group.time(row)
    return groups


def _by_tool(batches: Iterable[list[Row]], since_ns: int) -> dict[str | None, Group]:
    """A tool's tokens are those of the model calls under it. A span is stored before its parent."""
    groups: dict[str | None, Group] = {}
    under: dict[int, Totals] = {}
    for rows in batches:
        for row in rows:
            spent = under.pop(row.span_id, None)
            if row.kind == "tool":
                if row.start_ns >= since_ns:
                    group = groups.get(row.subject) or groups.setdefault(row.subject, Group())
                    group.time(row)
                    if spent is not None:
                        group.totals.absorb(spent)
            elif not row.is_root and (spent is not None or row.kind == "call"):
                above = under.get(row.parent_id) or under.setdefault(row.parent_id, Totals())
                if row.kind == "call":
                    above.add(row)
                if spent is not None:
                    above.absorb(spent)
    return groups


@lru_cache(maxsize=1024)
def _day(quarter: int) -> str:
    return moment(quarter * _QUARTER_NS, "%Y-%m-%d")


def _percentiles(name: str, seconds: "array[float]") -> dict[str, float | None]:
    """By nearest rank, so each is a time that a call really took."""
    ranked = sorted(seconds)
    return {
        f"{name}_p{percent}": round(ranked[ceil(len(ranked) * percent / 100) - 1], 4) if ranked else None
        for percent in (50, 95)
    }
