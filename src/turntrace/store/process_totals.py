"""What a whole process has traced, for the summary at exit."""

from collections.abc import Iterable, Sequence

from turntrace.store.index import Row
from turntrace.store.totals import Totals

# A trace under one of the app's own spans may have several roots, which end close together.
MAX_RECENT_TRACES = 1000


class ProcessTotals:
    def __init__(self) -> None:
        self.calls = Totals()
        self.traces = self.tools = self.errors = 0
        self._recent: dict[str, None] = {}

    def add(self, trace_ids: Sequence[str], rows: Iterable[Row]) -> None:
        for row in rows:
            if row.kind == "call":
                self.calls.add(row)
            self.tools += row.kind == "tool"
            self.errors += row.outcome == "error"
            if row.is_root and trace_ids[row.trace] not in self._recent:
                self.traces += 1
                self._recent[trace_ids[row.trace]] = None
                if len(self._recent) > MAX_RECENT_TRACES:
                    del self._recent[next(iter(self._recent))]
