"""Decides what each destination sees of a span, log or score."""

from turntrace.finished import FinishedLog, FinishedSpan, Score
from turntrace.records import Event, Identity, Span
from turntrace.settings.model import DestinationSettings, Settings


class Gate:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def label(self, text: str) -> str:
        return text.encode(errors="replace").decode()[:200]

    def release(
        self, span: FinishedSpan, record: Span, identity: Identity, destination: DestinationSettings
    ) -> FinishedSpan | None:
        return span

    def release_log(
        self, log: FinishedLog, event: Event, identity: Identity, destination: DestinationSettings
    ) -> FinishedLog | None:
        return log

    def release_score(self, score: Score, identity: Identity, destination: DestinationSettings) -> Score:
        return score
