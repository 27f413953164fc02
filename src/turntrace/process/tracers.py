"""Watches spans start in the app's OpenTelemetry providers."""

from typing import Any

from turntrace.adapter import Adapter, Wrap
from turntrace.coexistence import foreign_spans
from turntrace.model import keys
from turntrace.recording import app_spans
from turntrace.util.diagnostics import guard


def _start_span(start: Any, tracer: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    span = start(*args, **kwargs)
    with guard("noting another tracer's span"):
        foreign_spans.note(span)
    return span


def _start(start: Any, span: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Runs after the sampler has kept `span`, and before any processor sees it."""
    is_moved = False
    with guard("placing the app's span"):
        is_moved = app_spans.adopt(span, kwargs.get("parent_context"))
    result = start(*args, **kwargs)
    if is_moved:
        with guard("placing the app's span"):
            # Langfuse's processor takes a span whose parent it has not seen for the trace's root.
            span._attributes.pop(keys.IS_APP_ROOT, None)
    return result


ADAPTER = Adapter(
    requires=["opentelemetry-sdk"],
    patches=[
        Wrap("opentelemetry.sdk.trace:Tracer.start_span", _start_span),
        Wrap("opentelemetry.sdk.trace:Span.start", _start),
    ],
)
