"""Adds up model calls. A figure that no call reported stays unknown."""

from collections.abc import Iterable

from msgspec import Struct

from turntrace.store.index import Row


class Totals(Struct, gc=False):
    calls: int = 0
    with_usage: int = 0
    with_input: int = 0
    with_output: int = 0
    with_cost: int = 0
    partial_usage: int = 0  # Calls that used more tokens than they reported.
    partial_cost: int = 0  # Calls that cost more than is known.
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
            self.with_input += call.input is not None
            self.with_output += call.output is not None
            self.partial_usage += call.stopped_early or call.input is None or call.output is None
            self.input += call.input or 0
            self.output += call.output or 0
            self.cache_read += call.cache_read
            self.cache_write += call.cache_write
            self.reasoning += call.reasoning
        if call.cost is not None:
            self.with_cost += 1
            self.partial_cost += call.stopped_early or call.has_unpriced_fees
            self.known_cost += call.cost
            self.cache_saving += call.cache_saving

    def absorb(self, other: "Totals") -> None:
        for field in self.__struct_fields__:
            setattr(self, field, getattr(self, field) + getattr(other, field))

    def figures(self) -> dict[str, int | float | None]:
        """As `--json` gives them. Input includes the cached tokens, and output the reasoning ones."""
        parts = {
            "cache_read_tokens": self.cache_read,
            "cache_write_tokens": self.cache_write,
            "reasoning_tokens": self.reasoning,
        }
        return {
            "input_tokens": self.input if self.with_input else None,
            "output_tokens": self.output if self.with_output else None,
            **(parts if self.with_usage else dict.fromkeys(parts)),
            "cache_hit_rate": min(1.0, self.cache_read / self.input) if self.input else None,
            "cache_saving": round(self.cache_saving, 10) if self.with_cost else None,
            "cost": round(self.known_cost, 10) if self.with_cost else None,
            "unknown_cost_calls": self.calls - self.with_cost,
            "unknown_usage_calls": self.calls - self.with_usage,
            "partial_cost_calls": self.partial_cost,
            "partial_usage_calls": self.partial_usage,
        }
