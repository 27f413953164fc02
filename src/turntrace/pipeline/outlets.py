"""Describes each record once, and gives every destination what it may see of it."""

from collections import deque
from typing import TYPE_CHECKING, Any, Literal

from turntrace.accounting import Accountant
from turntrace.attributes.spans import Describer
from turntrace.clock import wall_offset_ns
from turntrace.coexistence.rivals import counted_once, rivals_of
from turntrace.diagnostics import guard
from turntrace.export.clock import now
from turntrace.export.opening import open_destination
from turntrace.export.sampling import sampled
from turntrace.finished import Delivery, Destination, FinishedLog, FinishedSpan, Score
from turntrace.pipeline import scores
from turntrace.pipeline.identity import PromptNumbers, agent_name, identity_of
from turntrace.privacy import ceiling, policy, tool_names
from turntrace.privacy.gate import Gate
from turntrace.records import Event, Generation, Identity, Run, Span, Tool, Trace
from turntrace.settings.model import Settings

if TYPE_CHECKING:
    from turntrace.export.app import AppDestination
    from turntrace.export.metrics import Metrics

_TAKE_SCORES = ("langfuse", "memory")


class Outlets:
    def __init__(self, settings: Settings, app: "AppDestination | None") -> None:
        self.settings = settings
        self.unsealed = 0
        self.recent: deque[FinishedSpan] = deque(maxlen=600)  # Without content, for `turntrace.show()`.
        self._app = app
        self._gate = Gate(settings)
        self._accountant = Accountant(settings, self._gate.label)
        self._describer = Describer(settings, self._gate.label)
        self._prompt_numbers = PromptNumbers()
        self.destinations: list[Destination] = []
        for each in settings.destinations:
            with guard(f"opening the {each.name} destination"):
                self.destinations.append(
                    app if app and each.kind == "app" else open_destination(each, settings)
                )
        self._exports = [(each, guard(f"exporting to {each.settings.name}")) for each in self.destinations]
        self._metrics: Metrics | None = None
        self._start_metrics: type[Metrics] | None = None
        if settings.metrics is not None:
            # Imported now, as the first span may come at exit. Until it does, the settings may change.
            with guard("loading metrics"):
                from turntrace.export import metrics

                self._start_metrics = metrics.Metrics

    def span(self, record: Span) -> None:
        if self._app is not None and record.live is None:
            self._app.begin(record)
        identity = identity_of(record)
        run = record.run
        if isinstance(record, Run):
            run, record.name = record, agent_name(record)
        if run is not None and run.prompt_number is None:
            self._prompt_numbers.assign(run)
        span = self._describer.describe(record, identity)
        rivals: list[Any] = []
        if isinstance(record, Generation):
            with guard("pricing a model call"):
                span.attributes |= self._accountant.attributes(record)
            if record.sightings:
                with guard("looking for other tracers"):
                    rivals, record.sightings = rivals_of(record), ()
        scored = scores.count(record, run) if self.settings.scores else None
        if scored:
            span.attributes |= {f"turntrace.score.{name}": value for name, value in scored.items()}
        as_written = span
        if isinstance(record, Tool):
            span = tool_names.without_model_text(span, record)
        if (start := self._start_metrics) is not None:
            with guard("starting metrics"):
                self._start_metrics = None
                self._metrics = start(self.settings, self.status)
        if self._metrics is not None:
            with guard("recording metrics"):
                self._metrics.record(span)

        self.unsealed += 1
        self.recent.append(span)
        for destination, exporting in self._exports:
            settings = destination.settings
            if not sampled(record.trace, settings):
                continue
            with exporting:
                shown = span
                if (
                    span is not as_written
                    and policy.narrowed(settings.capture, identity.privacy) >= policy.TOOL_IO
                ):
                    shown = as_written
                released = self._gate.release(shown, record, identity, settings)
                if released is None:
                    continue
                if rivals and isinstance(record, Generation):
                    with guard("looking for other tracers"):
                        released = counted_once(released, record, rivals, settings)
                if destination is self._app:
                    self._app.finish(record, released)
                destination.add(released)
                if scored and settings.kind in _TAKE_SCORES:
                    for name, value in scored.items():
                        destination.add_score(scores.score_of(record, name, value))
        record.input = record.output = record.error_text = None

    def log(
        self,
        event: Event,
        severity: Literal["debug", "info", "warn", "error"],
        span: Span | None,
        session_id: str | None,
        context: Identity | None,
    ) -> None:
        if span is not None:
            identity = identity_of(span, settle=False)
        else:
            own = Identity(
                session_id=session_id or self.settings.session_id,
                user_id=self.settings.user_id,
                privacy=ceiling.privacy,
            )
            identity = context.over(own) if context else own
        log = FinishedLog(
            name=event.name,
            time_ns=event.time_ns + (span.trace.wall_offset_ns if span else wall_offset_ns()),
            severity=severity,
            attributes=self._describer.shared(identity) | event.attributes,
            trace_id=span.trace.id if span else 0,
            span_id=span.span_id if span else 0,
        )
        self.unsealed += 1
        for destination in self.destinations:
            if span is None or sampled(span.trace, destination.settings):
                released = self._gate.release_log(log, event, identity, destination.settings, span)
                if released is not None:
                    destination.add_log(released)

    def score(self, score: Score, span: Span | None, context: Identity | None) -> None:
        around = identity_of(span, settle=False) if span else Identity(privacy=ceiling.privacy)
        identity = context.over(around) if context else around
        trace = span.trace if span else Trace(id=score.trace_id)
        self.unsealed += 1
        for destination in self.destinations:
            # For a trace that is only named, a parent's flag is unknown, and so the score is kept.
            unknown = span is None and (destination.settings.follows_parent or not trace.id)
            if unknown or sampled(trace, destination.settings):
                released = self._gate.release_score(score, identity, destination.settings)
                if released is not None:
                    destination.add_score(released)

    def seal(self, hurry: bool) -> None:
        self.unsealed = 0
        for destination, exporting in self._exports:
            with exporting:
                destination.seal(hurry)

    def wait(self, deadline: float, exiting: bool) -> dict[str, Delivery]:
        results = {}
        for destination in self.destinations:
            with guard(f"flushing {destination.settings.name}"):
                results[destination.settings.name] = destination.wait(max(0, deadline - now()), exiting)
        if self._metrics is not None:
            with guard("flushing metrics"):
                self._metrics.flush(max(0, deadline - now()), exiting)
        return results

    def status(self) -> dict[str, Delivery]:
        return {destination.settings.name: destination.status() for destination in self.destinations}
