"""The destination behind `turntrace.capture`."""

from turntrace.destinations.base import Destination
from turntrace.model.finished import FinishedLog, FinishedSpan, Score


class MemoryDestination(Destination):
    """Appends everything to the list that is its `target`."""

    def add(self, span: FinishedSpan) -> None:
        self._totals.sent += 1
        self.settings.target.append(span)

    def add_log(self, log: FinishedLog) -> None:
        self.settings.target.append(log)

    def add_score(self, score: Score) -> None:
        self.settings.target.append(score)
