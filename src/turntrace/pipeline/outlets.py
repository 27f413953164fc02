"""Describes each record once, and gives every destination what it may see of it."""

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from msgspec.structs import replace

from turntrace.accounting import Accountant
from turntrace.coexistence.duplicates import counted_once, rivals_of
from turntrace.destinations.clock import now
from turntrace.destinations.registry import open_destination
from turntrace.destinations.sampling import sampled
from turntrace.model import keys
from turntrace.model.finished import Delivery, Destination, FinishedLog, FinishedSpan, Score
from turntrace.pipeline import scores
from turntrace.pipeline.describe import Describer
from turntrace.pipeline.identity import PromptNumbers, agent_name, identity_of
from turntrace.pipeline.worker import worker
from turntrace.privacy import ceiling, policy, tool_names
from turntrace.privacy.gate import Gate
from turntrace.records import Event, Generation, Identity, Run, Span, Tool, Trace
from turntrace.settings.model import DestinationSettings, Settings
from turntrace.util.clock import wall_offset_ns
from turntrace.util.diagnostics import guard

if TYPE_CHECKING:
    from turntrace.destinations.app import AppDestination
    from turntrace.destinations.metrics import Metrics
    from turntrace.pipeline.redaction import Redaction

Item = TypeVar("Item", FinishedSpan, FinishedLog, Score)

_TAKE_SCORES = ("langfuse", "memory")
_SHARE_FOR_REDACTION = 0.75  # Of a time limit. The rest is for sending what has been redacted.


class Outlets:
    def __init__(self, settings: Settings, app: "AppDestination | None") -> None:
        self.settings = settings
        self.unsealed = 0
        self.recent: deque[FinishedSpan] = deque(maxlen=600)  # Without content, for `turntrace.show()`.
        self._app = app
        self._gate = Gate(settings)
        self._redaction: Redaction | None = None
        if settings.redact is not None:
            from turntrace.pipeline import redaction

            self._redaction = redaction.Redaction(settings.redact)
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
                from turntrace.destinations import metrics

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
            span.attributes |= {f"{keys.SCORE_PREFIX}{name}": value for name, value in scored.items()}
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
                release = partial(self._release_span, span, as_written, record, rivals)
                self._send(release, identity, settings, partial(self._add_span, destination, record, scored))
        record.input = record.output = record.error_text = None
        if self._redaction is not None:
            self._redaction.collect(wait=self._app is not None)  # The app may flush its provider next.

    def _release_span(
        self,
        span: FinishedSpan,
        as_written: FinishedSpan,
        record: Span,
        rivals: list[Any],
        identity: Identity,
        to: DestinationSettings,
    ) -> FinishedSpan:
        if span is not as_written and policy.narrowed(to.capture, identity.privacy) >= policy.TOOL_IO:
            span = as_written
        released = self._gate.release(span, record, identity, to)
        if rivals and isinstance(record, Generation):
            with guard("looking for other tracers"):
                released = counted_once(released, record, rivals, to)
        return released

    def _add_span(
        self, destination: Destination, record: Span, scored: dict[str, Any] | None, span: FinishedSpan
    ) -> None:
        if destination is self._app:
            self._app.finish(record, span)
        destination.add(span)
        if scored and destination.settings.kind in _TAKE_SCORES:
            for name, value in scored.items():
                destination.add_score(scores.score_of(record, name, value))

    def _send(
        self,
        release: Callable[[Identity, DestinationSettings], Item],
        identity: Identity,
        to: DestinationSettings,
        add: Callable[[Item], None],
    ) -> None:
        """Add what the gate releases to a destination: at once, or when the user's function has seen it."""
        released = release(identity, to)
        if self._redaction is None:
            add(released)
        else:
            bare = release(replace(identity, privacy=frozenset()), to)
            self._redaction.submit(released, bare, to.name, add)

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
                release = partial(self._gate.release_log, log, event, span=span)
                self._send(release, identity, destination.settings, destination.add_log)

    def score(self, score: Score, span: Span | None, context: Identity | None) -> None:
        around = identity_of(span, settle=False) if span else Identity(privacy=ceiling.privacy)
        identity = context.over(around) if context else around
        trace = span.trace if span else Trace(id=score.trace_id)
        self.unsealed += 1
        for destination in self.destinations:
            # For a trace that is only named, a parent's flag is unknown, and so the score is kept.
            unknown = span is None and (destination.settings.follows_parent or not trace.id)
            if unknown or sampled(trace, destination.settings):
                release = partial(self._gate.release_score, score)
                self._send(release, identity, destination.settings, destination.add_score)

    def seal(self, hurry: bool) -> None:
        if self._redaction is not None:
            self._redaction.collect(wait=True)
        self.unsealed = 0
        for destination, exporting in self._exports:
            with exporting:
                destination.seal(hurry)

    def _finish_redaction(self, deadline: float, exiting: bool) -> None:
        """Wait for the user's function, and seal what it has seen. At exit, the rest is dropped."""
        if self._redaction is not None:
            self._redaction.wait(max(0, deadline - now()) * _SHARE_FOR_REDACTION, exiting)
            with worker.turn(max(0, deadline - now())) as mine:
                if mine:
                    if exiting:
                        self._redaction.give_up()
                    self.seal(hurry=True)

    def wait(self, deadline: float, exiting: bool) -> dict[str, Delivery]:
        self._finish_redaction(deadline, exiting)
        results = {}
        for destination in self.destinations:
            with guard(f"flushing {destination.settings.name}"):
                results[destination.settings.name] = destination.wait(max(0, deadline - now()), exiting)
        if self._metrics is not None:
            with guard("flushing metrics"):
                self._metrics.flush(max(0, deadline - now()), exiting)
        return self._counted(results)

    def status(self) -> dict[str, Delivery]:
        return self._counted({each.settings.name: each.status() for each in self.destinations})

    def _counted(self, results: dict[str, Delivery]) -> dict[str, Delivery]:
        if self._redaction is None:
            return results
        return {name: self._redaction.counted(name, status) for name, status in results.items()}
