"""Adds up model calls. A figure that no call reported stays unknown."""

from collections.abc import Iterable

from msgspec import Struct

from turntrace.export.local.index import Row


class Totals(Struct, gc=False):
    calls: int = 0
    with_usage: int = 0
    with_cost: int = 0
    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    reasoning: int = 0
    known_cost: float = 0.0
    cache_saving: float = 0.0

    @classmethod
    def of(cls, rows: Iterable[Row]) -> "Totals":
        totals = cls()
        for row in rows:
            if row.kind == "call":
                totals.add(row)
        return totals

    @property
    def cost(self) -> float | None:
        return self.known_cost if self.with_cost else None

    def add(self, call: Row) -> None:
        self.calls += 1
        if call.input is not None or call.output is not None:
            self.with_usage += 1
            self.input += call.input or 0
            self.output += call.output or 0
            self.cache_read += call.cache_read
            self.cache_write += call.cache_write
            self.reasoning += call.reasoning
        if call.cost is not None:
            self.with_cost += 1
            self.known_cost += call.cost
            self.cache_saving += call.cache_saving

    def absorb(self, other: "Totals") -> None:
        for field in self.__struct_fields__:
            setattr(self, field, getattr(self, field) + getattr(other, field))

    def buckets(self) -> list[str]:
        """The tokens in words, each counted once."""
        if not self.with_usage:
            return ["no usage reported"]
        parts = [f"{max(0, self.input - self.cache_read - self.cache_write):,} in"]
        if self.cache_read:
            parts.append(f"{self.cache_read:,} cached")
        if self.cache_write:
            parts.append(f"{self.cache_write:,} cache write")
        return [
            *parts,
            f"{self.output:,} out" + (f" ({self.reasoning:,} thinking)" if self.reasoning else ""),
        ]
