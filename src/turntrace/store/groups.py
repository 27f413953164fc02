"""Adds up the store's rows by model, session, agent, tool or day, in one pass."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable
from datetime import date
from functools import lru_cache
from math import ceil
from operator import attrgetter

from msgspec import Struct, field

from turntrace.store.index import Filter, Row
from turntrace.store.totals import Totals

# Every time zone's midnight falls on a quarter of an hour.
_QUARTER_NS = 900 * 10**9


class Group(Struct, gc=False):
    """`durations` has one entry for each call: of a model or, by tool, of that tool."""

    totals: Totals = field(default_factory=Totals)
    errors: int = 0
    unknown: int = 0  # Tool calls of which nobody saw how they went.
    durations: "array[float]" = field(default_factory=lambda: array("f"))
    first_tokens: "array[float]" = field(default_factory=lambda: array("f"))

    def add_timing(self, row: Row) -> None:
        self.errors += row.outcome == "error"
        self.unknown += row.outcome == "unknown"
        self.durations.append((row.end_ns - row.start_ns) / 1e9)
        if row.first_token is not None:
            self.first_tokens.append(row.first_token)

    def absorb(self, other: "Group") -> None:
        self.totals.absorb(other.totals)
        self.errors += other.errors
        self.unknown += other.unknown
        self.durations += other.durations
        self.first_tokens += other.first_tokens

    @property
    def error_rate(self) -> float | None:
        return self.errors / len(self.durations) if self.durations and not self.unknown else None

    def percentiles(self) -> dict[str, float | None]:
        """Return p50 and p95 in seconds. They go by nearest rank, so each is a time that a call took."""
        # A tool that a provider ran has no length, as nobody timed it.
        times = {"duration": sorted(filter(None, self.durations)), "first_token": sorted(self.first_tokens)}
        return {
            f"{name}_p{percent}": round(ranked[ceil(len(ranked) * percent / 100) - 1], 4) if ranked else None
            for name, ranked in times.items()
            for percent in (50, 95)
        }

    def as_json(self) -> dict[str, float | None]:
        errors = {"errors": self.errors, "error_rate": self.error_rate}
        errors |= {"unknown_outcomes": self.unknown} if self.unknown else {}
        return {"calls": len(self.durations), **self.totals.as_json(), **errors, **self.percentiles()}


Groups = dict[str | None, Group]


def group_by(by: str, rows: Iterable[Row], keep: Filter) -> Groups:
    """Return the groups in the order in which they are shown: days by date, and others dearest first."""
    groups = _by_tool(rows, keep) if by == "tool" else _by_call(rows, keep, _KEYS[by])
    names = sorted(groups, key=lambda name: name or "")
    if by != "day":
        names.sort(key=lambda name: (-groups[name].totals.known_cost, -len(groups[name].durations)))
    return {name: groups[name] for name in names}


def _by_call(rows: Iterable[Row], keep: Filter, key_of: Callable[[Row], str | None]) -> Groups:
    groups: Groups = defaultdict(Group)
    for row in rows:
        if row.kind == "call" and keep.matches(row):
            group = groups[key_of(row)]
            group.totals.add(row)
            group.add_timing(row)
    return groups


def _by_tool(rows: Iterable[Row], keep: Filter) -> Groups:
    """Give each tool the tokens of the model calls under it, which are stored before it."""
    groups: Groups = defaultdict(Group)
    under: dict[int, Totals] = defaultdict(Totals)
    for row in rows:
        spent = under.pop(row.span_id, None)
        if row.kind == "tool" and keep.matches(row):
            groups[row.subject].add_timing(row)
            if spent is not None:
                groups[row.subject].totals.absorb(spent)
        elif row.kind != "tool" and not row.is_root:
            if row.kind == "call":
                under[row.parent_id].add(row)
            if spent is not None:
                under[row.parent_id].absorb(spent)
    return groups


@lru_cache(maxsize=1024)
def _day(quarter: int) -> str:
    return str(date.fromtimestamp(quarter * _QUARTER_NS // 10**9))


_KEYS: dict[str, Callable[[Row], str | None]] = {
    "model": attrgetter("subject"),
    "session": attrgetter("session"),
    "agent": attrgetter("agent"),
    "day": lambda row: _day(row.start_ns // _QUARTER_NS),
}
