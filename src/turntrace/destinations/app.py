"""The `app` destination: real spans in the app's own tracer provider, with its sampler and delivery."""

from functools import partial
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context

from turntrace import __version__
from turntrace.destinations.base import Destination
from turntrace.destinations.sampling import sampled
from turntrace.model.finished import Delivery, FinishedSpan, FlushReason
from turntrace.records import Generation, Run, Span, Tool
from turntrace.util.diagnostics import warn_once
from turntrace.util.threads import start_thread

_NO_PROVIDER = "the app has set no tracer provider"


class AppDestination(Destination):
    _tracer: tuple[Any, trace.Tracer] | None = None

    def _provider(self) -> Any:
        return self.settings.target or trace.get_tracer_provider()

    def on_start(self, record: Span) -> None:
        """Start a span in the app's provider, and take its ids, so that the trace is the same everywhere."""
        provider, parent = self._provider(), record.parent
        if isinstance(provider, trace.ProxyTracerProvider | trace.NoOpTracerProvider):
            return
        if parent is not None and (parent.live is None or not sampled(record.trace, self.settings)):
            return
        if self._tracer is None or self._tracer[0] is not provider:
            self._tracer = provider, provider.get_tracer("turntrace", __version__)
        context = record.trace.otel_context or Context()
        operation = {Run: "invoke_agent ", Tool: "execute_tool ", Generation: "chat"}.get(type(record), "")
        record.live = self._tracer[1].start_span(
            # A model may have made up a tool's name, so `on_end` gives it, after the privacy gate.
            operation.rstrip()
            if isinstance(record, Tool) and not record.declared
            else operation + record.name,
            trace.set_span_in_context(parent.live, context) if parent and parent.live else context,
            trace.SpanKind.CLIENT if isinstance(record, Generation) else trace.SpanKind.INTERNAL,
            start_time=record.start_ns + record.trace.wall_offset_ns,
        )
        ids = record.live.get_span_context()
        above = record.trace.parent_id if parent is None else parent.span_id
        if ids.is_valid and ids.span_id != above:
            record.span_id = ids.span_id
            if parent is None and not record.trace.parent_id:
                record.trace.id = ids.trace_id

    def on_end(self, record: Span, span: FinishedSpan) -> None:
        live = record.live
        self._totals.error = None if live is not None else _NO_PROVIDER
        if live is None:
            self._totals.dropped += 1
            warn_once(f"spans for the app destination are dropped, as {_NO_PROVIDER}")
            return
        self._totals.sent += 1
        live.update_name(span.name)
        live.set_attributes(span.attributes)
        for event in span.events:
            live.add_event(event.name, event.attributes, event.time_ns)
        if span.failed:
            live.set_status(trace.Status(trace.StatusCode.ERROR, span.status_message))
        live.end(span.end_ns)

    def wait(self, timeout: float, reason: FlushReason) -> Delivery:
        status = self.status()
        force_flush = getattr(self._provider(), "force_flush", None)
        if force_flush is not None and reason is not FlushReason.EXIT:
            # The stock processor ignores the timeout that it is given.
            flushing = start_thread(partial(force_flush, int(timeout * 1000)), "turntrace-app-flush")
            if flushing and not flushing.join(timeout):
                status.error = "the app's provider did not finish its flush in time"
        return status
