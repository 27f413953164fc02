"""The stages between a finished record and the destinations, for one set of settings."""

from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from turntrace.model.finished import Delivery, FlushReason, Score
from turntrace.records import Event, Identity, Piece, Span, Tool
from turntrace.settings.model import Settings

if TYPE_CHECKING:
    from turntrace.destinations.app import AppDestination
    from turntrace.pipeline.stages import Stages


class Log(Struct):
    event: Event
    severity: Literal["debug", "info", "warn", "error"]
    span: Span | None
    session_id: str | None
    context: Identity | None


class UserScore(Struct):
    score: Score
    span: Span | None
    context: Identity | None


Item = Span | Piece | Log | UserScore


class Pipeline:
    """Cheap to build: the stages and their imports wait until the worker first needs them."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.app: AppDestination | None = None
        self.unread_tools: dict[str, Tool] = {}  # By call id: begun, and not yet taken by the worker.
        self._stages: Stages | None = None
        for destination in settings.destinations:
            if destination.kind == "app":
                from turntrace.destinations import app

                self.app = app.AppDestination(destination)

    @property
    def stages(self) -> "Stages":
        if self._stages is None:
            from turntrace.pipeline.stages import Stages

            self._stages = Stages(self.settings, self.app, self.unread_tools)
        return self._stages

    def process(self, item: Item) -> None:
        if isinstance(item, Tool):
            self.unread_tools.pop(str(item.call_id), None)
        self.stages.process(item)

    def begin_live(self, span: Span) -> None:
        """Give `span` its twin in the app's provider. A twin cannot move, so a tool is placed now."""
        if self.app is not None:
            if isinstance(span, Tool) and span.run is not None:
                span.parent = span.run.asker_of(span) or span.parent
            self.app.begin(span)

    def wait(self, deadline: float, reason: FlushReason) -> dict[str, Delivery]:
        return self.status() if self._stages is None else self._stages.wait(deadline, reason)

    def status(self) -> dict[str, Delivery]:
        if self._stages is None:
            return {destination.name: Delivery() for destination in self.settings.destinations}
        return self._stages.status()

    def has_work(self) -> bool:
        return self._stages is not None and self._stages.has_work()

    def reset_in_child(self) -> None:
        self._stages = None
        self.unread_tools.clear()
