"""Puts a span that the app starts inside a run, step or tool under that span, if both reach one backend.

It happens after the app's sampler has decided, and OpenTelemetry's context is never changed. So the app
keeps the same spans as without us, and its current span stays its own.
"""

from typing import Any
from weakref import WeakKeyDictionary

from opentelemetry import context as otel
from opentelemetry import trace

from turntrace.coexistence import places
from turntrace.destinations.sampling import sampled
from turntrace.pipeline.identity import identity_of
from turntrace.recording.activation import exported_span
from turntrace.records import Generation, Span
from turntrace.settings.model import DestinationSettings, Settings

_Shared = list[list[DestinationSettings]]
# By a provider's outermost processor: the processors and settings that the answer holds for.
_known: "WeakKeyDictionary[Any, tuple[object, Settings, _Shared]]" = WeakKeyDictionary()


def adopt(span: Any, given: otel.Context | None) -> bool:
    """Move an SDK span that is about to start in the context `given`. Return whether it has a new parent."""
    ours = exported_span()
    while ours is not None and (ours.silent or isinstance(ours, Generation)):
        ours = ours.parent
    if ours is None or span.instrumentation_scope.name == "turntrace" or not _arrive_together(span, ours):
        return False
    own = span.context
    state = own.trace_state
    is_moved = ours.live is None and _has_no_nearer_parent(span, given, ours)
    if not is_moved and own.trace_id != ours.trace.id:
        return False
    if span.kind is trace.SpanKind.CLIENT and _is_http(span):
        # An agent that is called takes a `traceparent` as its parent only with this mark.
        state = state.delete("turntrace") if "turntrace" in state else state
        state = state.add("turntrace", f"{own.span_id:016x}")
    span._context = trace.SpanContext(ours.trace.id, own.span_id, False, own.trace_flags, state)
    if is_moved:
        span._parent = trace.SpanContext(ours.trace.id, ours.span_id, False, own.trace_flags, own.trace_state)
        ours.trace.has_app_spans = True
    return is_moved


def _is_http(span: Any) -> bool:
    return "http.request.method" in span.attributes or "http.method" in span.attributes


def _has_no_nearer_parent(span: Any, given: otel.Context | None, ours: Span) -> bool:
    """Return False if the parent began inside `ours` or was chosen by the app, as an empty context is."""
    if span.parent is None:
        return given is None or given is otel.get_current()
    around = trace.get_current_span(ours.app_context).get_span_context()
    return bool(span.parent.span_id == around.span_id)


def _arrive_together(span: Any, ours: Span) -> bool:
    """Return whether every place that gets `span` gets `ours` too."""
    processor = span._span_processor
    if ours.live is not None:
        return processor is getattr(ours.live, "_span_processor", None)
    if identity_of(ours, cache=False).routed_tenant(ours.settings):
        return False  # Its tenant may have a backend of its own.
    shared = _shared_destinations(processor, ours.settings)
    return bool(shared) and all(any(sampled(ours.trace, to) for to in each) for each in shared)


def _shared_destinations(processor: Any, settings: Settings) -> _Shared:
    """Return, for each of the app's exporters, our destinations that send to the same place."""
    inner, known = getattr(processor, "_span_processors", None), _known.get(processor)
    if known is None or known[0] is not inner or known[1] is not settings:
        shared = [
            [
                to
                for to in settings.destinations
                if places.sends_to(sender, to) and not places.has_other_headers(sender, to)
            ]
            for sender in places.senders(processor)
        ]
        known = _known[processor] = inner, settings, shared
    return known[2]
