"""What happens to each finished record, in order: see `process`, and then `_export`."""

import copy
from collections import deque
from collections.abc import Callable, Iterable
from functools import partial
from operator import length_hint
from typing import TYPE_CHECKING, TypeVar

from msgspec.structs import replace

from turntrace.accounting import Accountant
from turntrace.coexistence.duplicates import counted_once, rivals_of
from turntrace.destinations.base import Destination, open_destination
from turntrace.destinations.sampling import sampled
from turntrace.findings.inspector import Inspector
from turntrace.model import keys
from turntrace.model.finished import Delivery, FinishedLog, FinishedSpan, FlushReason, Score
from turntrace.pipeline import generations, scores
from turntrace.pipeline.describe import Describer
from turntrace.pipeline.identity import PromptNumbers, identity_of, note_requested, of_process
from turntrace.pipeline.items import Item, Log, Piece, UserScore
from turntrace.pipeline.loops import Loops
from turntrace.pipeline.phoenix_metadata import with_metadata_object
from turntrace.pipeline.placement import ToolPlacement
from turntrace.pipeline.provider_tools import with_provider_tools
from turntrace.pipeline.roots import Roots
from turntrace.pipeline.routes import TENANTS, Route
from turntrace.pipeline.unfinished import Entry, Unfinished
from turntrace.privacy import policy, tool_names
from turntrace.privacy.gate import Gate
from turntrace.records import Generation, Identity, Root, Run, Span, Tool, Trace
from turntrace.settings.model import CONTENT_KINDS, DestinationSettings, Settings
from turntrace.util.clock import now, wall_offset_ns
from turntrace.util.diagnostics import guard

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import ReadableSpan

    from turntrace.destinations.metrics import Metrics
    from turntrace.pipeline.redaction import Redaction, Scheduler
    from turntrace.pipeline.tenants import Tenants

Finished = TypeVar("Finished", FinishedSpan, FinishedLog, Score)

_FINDING = guard("looking for findings")
_KEEPING_OPEN = guard("keeping open spans")
_ALL_BUT_MEDIA = frozenset(CONTENT_KINDS) - {"media"}
_SHARE_FOR_REDACTION = 0.75  # Of a time limit. The rest is for sending what has been redacted.
_SHARE_FOR_LOOKUPS = 0.6
_HELD_BYTES = 4096  # Of a record that waits for its tenant, besides its request.


class Stages:
    def __init__(
        self,
        settings: Settings,
        live: dict[str, Destination],
        unread_tools: dict[str, Tool],
        worker: "Scheduler",
    ) -> None:
        self.settings = settings
        self.unsealed = 0
        self.recent: deque[FinishedSpan] = deque(maxlen=600)  # Without content, for `turntrace.show()`.
        self._live, self._unread_tools, self._worker = live, unread_tools, worker
        self._tools = ToolPlacement()
        self._loops = Loops(unread_tools)
        self._roots = Roots()
        self._unfinished = Unfinished(settings, self._loops, self._roots)
        self._prompt_numbers = PromptNumbers()
        self._gate = Gate(settings)
        self._describer = Describer(settings, self._gate.label)
        self._accountant = Accountant(settings, self._gate.label)
        self._inspector = Inspector(self._gate.label, self._accountant.attributes)
        self._redaction: Redaction | None = None
        if settings.redact is not None:
            from turntrace.pipeline import redaction

            self._redaction = redaction.Redaction(settings.redact, worker)
        self.destinations: list[Destination] = []
        for each in settings.destinations:
            with guard(f"opening the {each.name} destination"):
                self.destinations.append(live.get(each.name) or open_destination(each, settings))
        self._exports = [(each, guard(f"exporting to {each.settings.name}")) for each in self.destinations]
        self._keeps_open_spans = settings.has_tenants or any(each.journal for each in self.destinations)
        self._metrics: Metrics | None = None
        self._start_metrics: type[Metrics] | None = None
        if settings.metrics is not None:
            # Imported now, as the first span may come at exit. Until it does, the settings may change.
            with guard("loading metrics"):
                from turntrace.destinations import metrics

                self._start_metrics = metrics.Metrics
        self._usual = Route(self.destinations, self._measure)
        self._tenants: Tenants | None = None
        if settings.has_tenants:
            self._open_tenants()

    def process(self, item: Item) -> None:
        """Read a record, find its place in the trace, and export whatever that completes."""
        if isinstance(item, Generation):
            try:
                generations.finish(item)
                if not item.silent:
                    tool_names.note_declared(item)
                    may_loop = item.run is None and not isinstance(item.parent, Tool)
                    self._export(self._loops.take(item) if may_loop else [item])
                else:
                    self._loops.held.extend_lineage(item)
            finally:
                self._export(self._tools.learn(item))
                if not self._loops.held.has(item):
                    generations.drop_payloads(item)
        elif isinstance(item, Piece):
            generations.feed(item.generation, item.chunks, item.times)
        elif isinstance(item, Log):
            self._export_log(item)
        elif isinstance(item, UserScore):
            self._export_score(item)
        elif isinstance(item, Tool):
            self._unread_tools.pop(str(item.call_id), None)
            if not item.silent:
                self._export(self._loops.hand_over(item))
                self._export(self._tools.place(item))
        elif isinstance(item, Root):
            self._export(self._roots.end(item))
        elif not item.silent:
            if isinstance(item, Run):
                self._export(self._tools.release(item))
            self._export([item])
        if isinstance(item, Span) and item.silent == "elsewhere":
            scores.count(item, item.run)
        if isinstance(item, Span) and item.silent and item.began_under is not None:
            self._export(self._roots.done_with(item))

    def _export(self, records: Iterable[Span]) -> None:
        """Identify, describe, price, score and measure each record, then send it on its route."""
        for record in with_provider_tools(self._roots.admit(records)):
            self._unfinished.note_exported(record)
            if record.live is None:
                for destination in self._live.values():
                    destination.on_start(record)
            if isinstance(record, Generation):
                note_requested(record)
            identity = identity_of(record)
            run = record if isinstance(record, Run) else record.run
            if run is not None and run.prompt_number is None:
                self._prompt_numbers.assign(run)

            span = self._describer.describe(record, identity)

            rivals: list[ReadableSpan] = []
            if isinstance(record, Generation):
                with guard("pricing a model call"):
                    span.attributes |= self._accountant.attributes(record)
                if record.foreign_spans:
                    with guard("looking for other tracers"):
                        rivals, record.foreign_spans = rivals_of(record), ()

            scored = scores.count(record, run) if self.settings.scores else None
            if scored:
                span.attributes |= {f"{keys.SCORE_PREFIX}{name}": value for name, value in scored.items()}

            # A model may have made up a tool's name, which is then content.
            bare = tool_names.without_model_text(span, record) if isinstance(record, Tool) else span
            if self.settings.findings:
                with _FINDING:
                    self._inspector.inspect(record, span, bare)
            self.recent.append(bare)

            if (route := self._route(identity, is_span=True)) is not None:
                self._deliver_span(record, identity, span, bare, scored, rivals, route)
            else:
                kept, size = _with_its_content(record)
                deliver = partial(self._deliver_span, kept, identity, span, bare, scored, rivals)
                self._hold(deliver, identity, size, is_span=True)
            record.input = record.output = record.error_text = None
            if self._redaction is not None:
                self._redaction.collect(wait=bool(self._live))  # The app may flush its provider next.

    def _export_open(self, record: Span, entry: Entry) -> None:
        """Give a copy of an open record to each of its destinations that can keep it in case of a kill."""
        identity = identity_of(record, cache=False)
        route = self._open_tenants().known_route(identity) if self._is_rerouted(identity) else self._usual
        if route is None:
            entry.facts = ()  # Its tenant is being looked up, so it comes again with the next batch.
            return
        span = self._describer.describe(record, identity)
        bare = tool_names.without_model_text(span, record) if isinstance(record, Tool) else span
        if isinstance(record, Generation):
            record.reply = None  # The gate must not take it for the run's last answer.
        elif isinstance(record, Run) and record.prompt_number is None:
            del span.attributes[keys.PROMPT_NUMBER]

        def put(to: Destination, released: FinishedSpan) -> None:
            assert to.journal is not None
            self._unfinished.put(entry, to.journal, _in_its_shape(released, identity, to.settings))

        narrowed = route.narrowed(identity)
        # No image would be uploaded.
        narrowed = replace(narrowed, privacy=policy.narrowed(_ALL_BUT_MEDIA, narrowed.privacy))
        for destination in route.destinations:
            if destination.journal is not None and sampled(record.trace, destination.settings):
                release = partial(self._release_span, bare, span, record, [])
                self._send(release, narrowed, destination.settings, partial(put, destination))

    def _route(self, identity: Identity, is_span: bool = False) -> Route | None:
        """Return where a record goes, or None while its tenant is being looked up."""
        return self._open_tenants().route(identity, is_span) if self._is_rerouted(identity) else self._usual

    def _is_rerouted(self, identity: Identity) -> bool:
        return bool(identity.tenant and self.settings.has_tenants) or "project" in identity.propagated

    def _open_tenants(self) -> "Tenants":
        if self._tenants is None:
            from turntrace.pipeline.tenants import Tenants

            self._tenants = Tenants(self.settings, self._usual, self._gate.learn, self._worker)
        return self._tenants

    def _hold(self, deliver: Callable[[Route], None], identity: Identity, size: int, is_span: bool) -> None:
        self._open_tenants().hold(deliver, identity, _HELD_BYTES + size, is_span)

    def _on_its_route(self, deliver: Callable[[Route], None], identity: Identity) -> None:
        if (route := self._route(identity)) is not None:
            deliver(route)
        else:
            self._hold(deliver, identity, 0, is_span=False)

    def _deliver_span(
        self,
        record: Span,
        identity: Identity,
        span: FinishedSpan,
        bare: FinishedSpan,
        scored: scores.Values | None,
        rivals: "list[ReadableSpan]",
        route: Route,
    ) -> None:
        identity = route.narrowed(identity)
        if route.measure is not None:
            with guard("recording metrics"):
                route.measure(bare)
        self.unsealed += 1
        for destination in route.destinations:
            if sampled(record.trace, destination.settings):
                with guard(f"exporting to {destination.settings.name}"):
                    release = partial(self._release_span, bare, span, record, rivals)
                    add = partial(self._add_span, destination, record, identity, scored)
                    self._send(release, identity, destination.settings, add)

    def _measure(self, span: FinishedSpan) -> None:
        if (start := self._start_metrics) is not None:
            with guard("starting metrics"):
                self._start_metrics = None
                self._metrics = start(self.settings, self.status)
        if self._metrics is not None:
            self._metrics.record(span)

    def _release_span(
        self,
        span: FinishedSpan,
        as_written: FinishedSpan,
        record: Span,
        rivals: "list[ReadableSpan]",
        identity: Identity,
        to: DestinationSettings,
    ) -> FinishedSpan:
        if span is not as_written and policy.narrowed(to.capture, identity.privacy) >= policy.TOOL_IO:
            span = as_written
        if to.kind == "local" and self.settings.findings and isinstance(record, Generation):
            with _FINDING:
                span = self._inspector.offered_tools.added_to(span, record)
        released = self._gate.release(span, record, identity, to)
        if rivals and isinstance(record, Generation):
            with guard("looking for other tracers"):
                released = counted_once(released, record, rivals, to)
        return released

    def _add_span(
        self,
        destination: Destination,
        record: Span,
        identity: Identity,
        scored: scores.Values | None,
        span: FinishedSpan,
    ) -> None:
        destination.on_end(record, _in_its_shape(span, identity, destination.settings))
        if scored and destination.settings.type.takes_scores:
            for name, value in scored.items():
                destination.add_score(
                    scores.score_of(record, name, value, span.attributes.get(keys.ENVIRONMENT))
                )

    def _send(
        self,
        release: Callable[[Identity, DestinationSettings], Finished],
        identity: Identity,
        to: DestinationSettings,
        add: Callable[[Finished], None],
    ) -> None:
        """Add what the gate releases to a destination: at once, or when the user's function has seen it."""
        released = release(identity, to)
        if self._redaction is None:
            add(released)
        else:
            bare = release(replace(identity, privacy=frozenset()), to)
            self._redaction.submit(released, bare, to.name, to.name if to.tenant is None else TENANTS, add)

    def _export_log(self, item: Log) -> None:
        event, span = item.event, item.span
        if span is not None:
            identity = identity_of(span, cache=False)
        else:
            session_id = item.session_id or self.settings.session_id
            own = Identity(session_id=session_id, user_id=self.settings.user_id).over(of_process())
            identity = item.context.over(own) if item.context else own
        log = FinishedLog(
            name=event.name,
            time_ns=event.time_ns + (span.trace.wall_offset_ns if span else wall_offset_ns()),
            severity=item.severity,
            attributes=self._describer.shared(identity) | event.attributes,
            trace_id=span.trace.id if span else 0,
            span_id=span.span_id if span else 0,
        )
        self._on_its_route(partial(self._deliver_log, item, log, identity), identity)

    def _deliver_log(self, item: Log, log: FinishedLog, identity: Identity, route: Route) -> None:
        span, identity = item.span, route.narrowed(identity)
        self.unsealed += 1
        for destination in route.destinations:
            if span is None or sampled(span.trace, destination.settings):
                release = partial(self._gate.release_log, log, item.event, span=span)
                self._send(release, identity, destination.settings, destination.add_log)

    def _export_score(self, item: UserScore) -> None:
        span = item.span
        around = identity_of(span, cache=False) if span else of_process()
        identity = item.context.over(around) if item.context else around
        self._on_its_route(partial(self._deliver_score, item, identity), identity)

    def _deliver_score(self, item: UserScore, identity: Identity, route: Route) -> None:
        span, identity = item.span, route.narrowed(identity)
        trace = span.trace if span else Trace(id=item.score.trace_id)
        self.unsealed += 1
        for destination in route.destinations:
            # For a trace that is only named, a parent's flag is unknown, and so the score is kept.
            unknown = span is None and (destination.settings.follows_parent or not trace.id)
            if unknown or sampled(trace, destination.settings):
                release = partial(self._gate.release_score, item.score)
                self._send(release, identity, destination.settings, destination.add_score)

    def seal(self, reason: FlushReason) -> None:
        """Export the records that may wait no longer, and have each destination start on its batch."""
        with guard("handing spans to their destinations"):
            if reason is not FlushReason.DUE:
                self._export(self._tools.release())
            self._export(self._loops.expire(reason))
            self._export(self._roots.expire(self.settings.flush_interval if reason is FlushReason.DUE else 0))
            if self._roots.waiting:
                self._worker.seal_for(self._roots.longest_wait_seconds())
            if self._keeps_open_spans:
                with _KEEPING_OPEN:
                    for record, entry in self._unfinished.changes():
                        with _KEEPING_OPEN:
                            self._export_open(record, entry)
            if self._tenants is not None:
                self._tenants.collect()
            if self._redaction is not None:
                self._redaction.collect(wait=True)
            self._unfinished.sync()
            self.unsealed = 0
            for destination, exporting in self._exports:
                with exporting:
                    destination.seal(reason)
            if self._tenants is not None:
                self._tenants.seal(reason)

    def wait(self, deadline: float, reason: FlushReason) -> dict[str, Delivery]:
        """Wait for the user's functions for tenants and for `redact`, and then for the destinations."""
        exiting = reason is FlushReason.EXIT
        if self._tenants is not None:
            with guard("looking tenants up"):
                until = now() + (deadline - now()) * _SHARE_FOR_LOOKUPS
                self._tenants.wait_for_lookups(until, exiting, partial(self.seal, FlushReason.FLUSH))
        if self._redaction is not None:
            self._redaction.wait(max(0, deadline - now()) * _SHARE_FOR_REDACTION, exiting)
            with self._worker.turn(max(0, deadline - now())) as mine:
                if mine:
                    if exiting:
                        self._redaction.give_up()
                    self.seal(FlushReason.FLUSH)
        results = {}
        if self._tenants is not None:  # First, as only this wait retries them. The others go on meanwhile.
            with guard("flushing tenants"):
                results[TENANTS] = self._tenants.wait(deadline, reason)
        for destination in self.destinations:
            with guard(f"flushing {destination.settings.name}"):
                results[destination.settings.name] = destination.wait(max(0, deadline - now()), reason)
        if self._metrics is not None:
            with guard("flushing metrics"):
                self._metrics.flush(max(0, deadline - now()), exiting)
        return self._counted(results)

    def status(self) -> dict[str, Delivery]:
        results = {each.settings.name: each.status() for each in self.destinations}
        return self._counted(
            results if self._tenants is None else results | {TENANTS: self._tenants.status()}
        )

    def has_work(self) -> bool:
        if self._tenants is not None and self._tenants.has_work():
            return True
        waiting = self.unsealed or self._roots.waiting or self._loops.waiting or self._unfinished.journals
        return bool(waiting) or not all(each.ok for each in self.status().values())

    def _counted(self, results: dict[str, Delivery]) -> dict[str, Delivery]:
        if self._redaction is None:
            return results
        return {name: self._redaction.counted(name, status) for name, status in results.items()}


def _in_its_shape(span: FinishedSpan, identity: Identity, to: DestinationSettings) -> FinishedSpan:
    if identity.metadata and to.type.shape == "genai":
        return with_metadata_object(span, identity.metadata)
    return span


def _with_its_content(record: Span) -> tuple[Span, int]:
    """Return a copy that keeps the content which `record` is about to free, and about how large that is."""
    kept = copy.copy(record)
    if not isinstance(kept, Generation):
        return kept, length_hint(kept.input) + length_hint(kept.output)
    kept.exchange = copy.copy(kept.exchange)
    return kept, 2 * len(kept.exchange.request_body or b"")
