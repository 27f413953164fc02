"""Session, model-switch, compaction, retry and similar events."""

from typing import Literal

from turntrace.model.calls import AttributeValue
from turntrace.pipeline.items import Log
from turntrace.pipeline.worker import worker
from turntrace.recording import lifecycle, units
from turntrace.recording.replay import is_replaying
from turntrace.records import CONTEXT, Event, Span
from turntrace.util.clock import now_ns


def log_event(
    name: str,
    attributes: dict[str, AttributeValue] | None = None,
    *,
    span: Span | None,
    session_id: str | None = None,
    severity: Literal["debug", "info", "warn", "error"] = "info",
    content: dict[str, dict[str, str]] | None = None,
) -> None:
    """Record an event on `span` if that is open, and as an OTLP log either way."""
    if span is not None and not span.ended:
        span.add_event(name, attributes, content)
    if is_replaying():
        return
    if span is not None:
        span.trace.id_is_known = True
    event = Event(name, now_ns(), attributes or {}, content)
    pipeline = lifecycle.pipeline() if span is None else span.pipeline
    worker.submit(
        pipeline, Log(event, severity, span, session_id, CONTEXT.get() if span else units.labels_here())
    )
