"""Reads OTLP with the protobuf library. That is slow to load, so import this module only where it is used."""

from contextlib import suppress
from typing import Any

from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status, TracesData

from turntrace.model.calls import AttributeValue
from turntrace.model.finished import Attributes, FinishedEvent, FinishedSpan
from turntrace.otlp.encoding import PARENT_IS_REMOTE


def decode_spans(data: bytes) -> list[FinishedSpan]:
    """Decode a batch. Raise `google.protobuf.message.DecodeError` if `data` is no OTLP batch."""
    return [
        FinishedSpan(
            name=span.name,
            trace_id=int.from_bytes(span.trace_id),
            span_id=int.from_bytes(span.span_id),
            parent_id=int.from_bytes(span.parent_span_id),
            start_ns=span.start_time_unix_nano,
            end_ns=span.end_time_unix_nano,
            attributes=_read(span.attributes),
            kind="client" if span.kind == Span.SPAN_KIND_CLIENT else "internal",
            events=[FinishedEvent(e.name, e.time_unix_nano, _read(e.attributes)) for e in span.events],
            failed=span.status.code == Status.STATUS_CODE_ERROR,
            status_message=span.status.message,
            is_local_root=not span.parent_span_id or bool(span.flags & PARENT_IS_REMOTE),
            link=next(((int.from_bytes(e.trace_id), int.from_bytes(e.span_id)) for e in span.links), None),
        )
        for group in TracesData.FromString(data).resource_spans
        for scope in group.scope_spans
        for span in scope.spans
    ]


def halves(data: bytes, of_spans: bool) -> list[tuple[bytes, int]]:
    """Split a batch of spans or of logs in two, and return each half with its number of items."""
    message = TracesData if of_spans else LogsData
    first, second = message.FromString(data), message.FromString(data)
    total = sum(map(len, _lists_in(first)))
    wanted = total // 2
    for head, tail in zip(_lists_in(first), _lists_in(second), strict=True):
        del head[wanted:], tail[:wanted]
        wanted -= len(head)
    return [(first.SerializeToString(), total // 2), (second.SerializeToString(), total - total // 2)]


def partial_success(answer: bytes) -> tuple[int, str]:
    """Return how many spans or logs an answer rejects, and why. Both have the same field numbers."""
    with suppress(DecodeError):
        partial = ExportTraceServiceResponse.FromString(answer).partial_success
        return partial.rejected_spans, partial.error_message
    return 0, ""


def _lists_in(batch: TracesData | LogsData) -> list[Any]:
    if isinstance(batch, TracesData):
        return [scope.spans for group in batch.resource_spans for scope in group.scope_spans]
    return [scope.log_records for group in batch.resource_logs for scope in group.scope_logs]


def _read(pairs: Any) -> Attributes:
    return {pair.key: _value(pair.value) for pair in pairs}


def _value(value: Any) -> AttributeValue:
    field = value.WhichOneof("value")
    if field == "array_value":
        return [str(_value(item)) for item in value.array_value.values]
    plain = getattr(value, field) if field else ""
    return plain if isinstance(plain, str | int | float) else ""
