"""A destination that hands the SDK's `ReadableSpan`s to a `SpanExporter` of the user's."""

from opentelemetry import trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope

from turntrace import __version__
from turntrace.export.memory import ImmediateDestination
from turntrace.export.resource import SCOPE_NAME, resource_attributes
from turntrace.finished import FinishedSpan
from turntrace.settings.model import DestinationSettings, Settings

_SCOPE = InstrumentationScope(SCOPE_NAME, __version__)
_SAMPLED = trace.TraceFlags(trace.TraceFlags.SAMPLED)


class ExporterDestination(ImmediateDestination):
    def __init__(self, destination: DestinationSettings, settings: Settings) -> None:
        super().__init__(destination)
        self._resource = Resource(resource_attributes(settings))
        self._spans: list[FinishedSpan] = []

    def add(self, span: FinishedSpan) -> None:
        self._spans.append(span)

    def seal(self, hurry: bool) -> None:
        spans, self._spans = self._spans, []
        if spans:
            self.settings.target.export([_readable(span, self._resource) for span in spans])
            self._sent += len(spans)


def _readable(span: FinishedSpan, resource: Resource) -> ReadableSpan:
    failure = trace.Status(trace.StatusCode.ERROR, span.status_message) if span.failed else trace.Status()
    parent = trace.SpanContext(span.trace_id, span.parent_id, span.is_local_root, _SAMPLED)
    return ReadableSpan(
        name=span.name,
        context=trace.SpanContext(span.trace_id, span.span_id, False, _SAMPLED),
        parent=parent if span.parent_id else None,
        resource=resource,
        attributes={k: tuple(v) if isinstance(v, list) else v for k, v in span.attributes.items()},
        events=[Event(event.name, dict(event.attributes), event.time_ns) for event in span.events],
        kind=trace.SpanKind.CLIENT if span.kind == "client" else trace.SpanKind.INTERNAL,
        status=failure,
        start_time=span.start_ns,
        end_time=span.end_ns,
        instrumentation_scope=_SCOPE,
    )
