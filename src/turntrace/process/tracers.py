"""Watches spans start in the app's OpenTelemetry providers, and changes nothing about them."""

from typing import Any

from turntrace.adapter import Adapter, Wrap
from turntrace.coexistence import foreign_spans
from turntrace.util.diagnostics import guard


def _start_span(start: Any, tracer: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    span = start(*args, **kwargs)
    with guard("noting another tracer's span"):
        foreign_spans.note(span)
    return span


ADAPTER = Adapter(
    requires=["opentelemetry-sdk"], patches=[Wrap("opentelemetry.sdk.trace:Tracer.start_span", _start_span)]
)
