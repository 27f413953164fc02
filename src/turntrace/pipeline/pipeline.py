"""One set of settings in force, and the stages that its records go through."""

from typing import TYPE_CHECKING

from turntrace.model.finished import Delivery, FlushReason
from turntrace.pipeline.routes import TENANTS
from turntrace.records import Span, Tool
from turntrace.settings.destination_types import load
from turntrace.settings.model import Settings

if TYPE_CHECKING:
    from turntrace.destinations.base import Destination
    from turntrace.pipeline.redaction import Scheduler
    from turntrace.pipeline.stages import Stages


class Pipeline:
    """Cheap to build: the stages and their imports wait until the worker first needs them."""

    def __init__(self, settings: Settings, worker: "Scheduler") -> None:
        self.settings, self._worker = settings, worker
        self.live: dict[str, Destination] = {}  # By name: those that are told when a span starts.
        self.unread_tools: dict[str, Tool] = {}  # By call id: begun, and not yet taken by the worker.
        self._stages: Stages | None = None
        self._reported_losses: dict[str, int] = {}
        for destination in settings.destinations:
            if destination.type.live:
                self.live[destination.name] = load(destination.type.open)(destination, settings)

    @property
    def stages(self) -> "Stages":
        if self._stages is None:
            from turntrace.pipeline.stages import Stages

            self._stages = Stages(self.settings, self.live, self.unread_tools, self._worker)
        return self._stages

    def begin_live(self, span: Span) -> None:
        """Tell the live destinations that `span` has started. It cannot move after that, so place it now."""
        if isinstance(span, Tool) and span.run is not None:
            span.parent = span.run.asker_of(span) or span.parent
        for destination in self.live.values():
            destination.on_start(span)

    def wait(self, deadline: float, reason: FlushReason) -> dict[str, Delivery]:
        return self.status() if self._stages is None else self._stages.wait(deadline, reason)

    def status(self) -> dict[str, Delivery]:
        if self._stages is None:
            names = [each.name for each in self.settings.destinations] + [TENANTS] * self.settings.has_tenants
            return {name: Delivery() for name in names}
        return self._stages.status()

    def report_losses(self, results: dict[str, Delivery]) -> None:
        """Make each loss an error of one flush, so that a loop which flushes until `ok` still ends."""
        for name, result in results.items():
            lost = result.dropped + result.others_dropped + result.content_dropped
            if (new := lost - self._reported_losses.get(name, 0)) > 0:
                result.error = result.error or f"lost data since the last flush: {new:,} dropped"
            self._reported_losses[name] = lost

    def has_work(self) -> bool:
        return self._stages is not None and self._stages.has_work()

    def reset_in_child(self) -> None:
        self._stages = None
        self.unread_tools.clear()
        self._reported_losses.clear()
