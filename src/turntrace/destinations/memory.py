"""Destinations that deliver on the spot."""

from turntrace.model.finished import Delivery, FinishedLog, FinishedSpan, FlushReason, Score
from turntrace.settings.model import DestinationSettings
from turntrace.util.diagnostics import warn_once


class ImmediateDestination:
    """Counts spans as sent when it is given them."""

    def __init__(self, settings: DestinationSettings) -> None:
        self.settings = settings
        self._sent = self._scores_dropped = 0

    def add(self, span: FinishedSpan) -> None:
        self._sent += 1

    def add_log(self, log: FinishedLog) -> None:
        return None

    def add_score(self, score: Score) -> None:
        if not score.on_span:
            self._scores_dropped += 1
            warn_once(f"{self.settings.name} takes only spans, so it misses scores given outside their run")

    def seal(self, reason: FlushReason) -> None:
        return None

    def wait(self, timeout: float, reason: FlushReason) -> Delivery:
        return self.status()

    def status(self) -> Delivery:
        return Delivery(sent=self._sent, others_dropped=self._scores_dropped)


class MemoryDestination(ImmediateDestination):
    """Appends everything to the list that is its `target`, for `turntrace.capture`."""

    def add(self, span: FinishedSpan) -> None:
        super().add(span)
        self.settings.target.append(span)

    def add_log(self, log: FinishedLog) -> None:
        self.settings.target.append(log)

    def add_score(self, score: Score) -> None:
        self.settings.target.append(score)
