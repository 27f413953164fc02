"""Adds up model calls over time, by model, in one pass."""

import time
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache

from turntrace.store.index import Row
from turntrace.store.totals import Totals

MAX_PERIODS = 120
DAY_SECONDS = 86_400
# Each is a multiple of the one before, so that periods can be merged.
_DAYS = (1, 7, 28, 364, 3640)
_LENGTHS_SECONDS = (1, 5, 15, 60, 300, 900, 3600, 6 * 3600, *(days * DAY_SECONDS for days in _DAYS))


class Timeline:
    """Periods of equal length by the local clock, as short as `MAX_PERIODS` allows."""

    def __init__(self, rows: Iterable[Row]) -> None:
        self._longer = iter(_LENGTHS_SECONDS)
        self.seconds = next(self._longer)
        self._periods: dict[int, dict[str | None, Totals]] = {}
        for row in rows:
            if row.kind == "call":
                self._period_at(local_seconds(row.start_ns))[row.subject].add(row)

    def periods(self) -> list[tuple[int, dict[str | None, Totals]]]:
        """Return each period, empty ones too, with its start in seconds since 1970 by the local clock."""
        numbers = range(min(self._periods, default=0), max(self._periods, default=-1) + 1)
        return [(number * self.seconds, self._periods.get(number, {})) for number in numbers]

    def by_model(self) -> dict[str | None, Totals]:
        """Return each model's sum over all periods, the dearest first."""
        sums: dict[str | None, Totals] = defaultdict(Totals)
        for period in self._periods.values():
            _merge(sums, period)
        return dict(sorted(sums.items(), key=lambda item: (-item[1].known_cost, item[0] or "")))

    def _period_at(self, seconds: int) -> dict[str | None, Totals]:
        while (number := seconds // self.seconds) not in self._periods:
            numbers = [number, *self._periods]
            if max(numbers) - min(numbers) < MAX_PERIODS:
                self._periods[number] = defaultdict(Totals)
            else:
                self._lengthen()
        return self._periods[number]

    def _lengthen(self) -> None:
        short, periods = self.seconds, self._periods
        self.seconds, self._periods = next(self._longer), {}
        for number, period in periods.items():
            _merge(self._periods.setdefault(number * short // self.seconds, defaultdict(Totals)), period)


def _merge(sums: dict[str | None, Totals], period: dict[str | None, Totals]) -> None:
    for model, totals in period.items():
        sums[model] += totals


def local_seconds(time_ns: int) -> int:
    """Return a time as seconds since 1970 by the local clock."""
    utc = time_ns // 10**9
    return utc + _zone_offset(utc // 900)  # Every zone changes its offset on a quarter of an hour.


@lru_cache(maxsize=1024)
def _zone_offset(quarter_hour: int) -> int:
    return time.localtime(quarter_hour * 900).tm_gmtoff
