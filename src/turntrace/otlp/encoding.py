"""Spans and logs as OTLP batches, and back.

`TracesData` and `LogsData` have the same bytes as the export requests, and two batches joined are one batch.
"""

from collections.abc import Iterable, Mapping
from functools import cache, lru_cache
from typing import Any

from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status, TracesData

from turntrace import __version__
from turntrace.model.calls import AttributeValue
from turntrace.model.finished import Attributes, FinishedEvent, FinishedLog, FinishedSpan, text_size
from turntrace.otlp.resource import SCOPE_NAME, resource_attributes
from turntrace.settings.model import Settings
from turntrace.util import forks
from turntrace.util.bounded import BoundedDict
from turntrace.util.diagnostics import guard

_SAMPLED, _KNOWS_IF_REMOTE, _PARENT_IS_REMOTE = 0x1, 0x100, 0x200
MAX_CACHED_NAMES, MAX_CACHED_VALUE_CHARS, MAX_CACHED_BYTES = 128, 2000, 8000
MAX_TIME_NS = (1 << 64) - 1
_PART_BYTES = 100_000
_SEVERITIES = {"debug": 5, "info": 9, "warn": 13, "error": 17}

_usual: BoundedDict[str, tuple[Attributes, bytes]] = BoundedDict(MAX_CACHED_NAMES)


class SpanBatch:
    """One OTLP batch, written span by span. A value that OTLP cannot hold is sent as text."""

    def __init__(self, settings: Settings) -> None:
        self.count = 0
        self._settings = settings
        self._parts: list[bytes] = []
        self._open: Any = None
        self._spans: Any = None
        self._open_bytes = 0

    def add(self, span: FinishedSpan) -> int:
        """Add `span`, and return its rough size in bytes."""
        if self._open is None:
            self._open = TracesData.FromString(_empty_batch(self._settings))
            self._spans = self._open.resource_spans[0].scope_spans[0].spans
        self.count += 1
        with guard("encoding a span"):
            _add_span(self._spans, span)
        size = text_size(span.attributes)
        self._open_bytes += size
        # Protobuf copies all that it holds, and new pages of memory for that cost more than the encoding.
        if self._open_bytes > _PART_BYTES:
            _keep_freed_pages()
            self._close_part()
        return size

    def take(self) -> tuple[bytes, int]:
        """Return the batch and its number of spans. The next span begins another."""
        if self._open is not None:
            self._close_part()
        taken = b"".join(self._parts), self.count
        self._parts, self.count = [], 0
        return taken

    def _close_part(self) -> None:
        self._parts.append(self._open.SerializeToString())
        self._open, self._spans, self._open_bytes = None, None, 0


def encode_spans(spans: Iterable[FinishedSpan], settings: Settings) -> bytes:
    batch = SpanBatch(settings)
    for span in spans:
        batch.add(span)
    return batch.take()[0]


@cache
def _keep_freed_pages() -> None:
    """Free one large block, after which glibc reuses pages. Large spans then encode 2 to 4 times as fast."""
    bytes(2 << 20)


@lru_cache(maxsize=4)
def _empty_batch(settings: Settings) -> bytes:
    batch = TracesData()
    group = batch.resource_spans.add()
    _fill(group.resource.attributes, resource_attributes(settings))
    group.scope_spans.add(scope={"name": SCOPE_NAME, "version": __version__})
    return batch.SerializeToString()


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
            is_local_root=not span.parent_span_id or bool(span.flags & _PARENT_IS_REMOTE),
            link=next(((int.from_bytes(e.trace_id), int.from_bytes(e.span_id)) for e in span.links), None),
        )
        for group in TracesData.FromString(data).resource_spans
        for scope in group.scope_spans
        for span in scope.spans
    ]


def encode_logs(logs: Iterable[FinishedLog], settings: Settings) -> bytes:
    from opentelemetry.proto.logs.v1.logs_pb2 import LogsData

    batch = LogsData()
    group = batch.resource_logs.add()
    _fill(group.resource.attributes, resource_attributes(settings))
    encoded = group.scope_logs.add(scope={"name": SCOPE_NAME, "version": __version__}).log_records
    for log in logs:
        with guard("encoding a log"):
            name = well_formed(log.name)
            record = encoded.add(
                time_unix_nano=_time(log.time_ns),
                observed_time_unix_nano=_time(log.time_ns),
                severity_number=_SEVERITIES[log.severity],
                severity_text=log.severity.upper(),
                body={"string_value": name},
                trace_id=log.trace_id.to_bytes(16) if log.trace_id else b"",
                span_id=log.span_id.to_bytes(8) if log.span_id else b"",
            )
            if hasattr(record, "event_name"):  # Not in opentelemetry-proto 1.34, to which CrewAI 1.14 keeps.
                record.event_name = name
            _fill(record.attributes, log.attributes)
    return batch.SerializeToString()


def well_formed(text: str) -> str:
    """Return `text` without lone surrogates, which UTF-8 cannot hold."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _add_span(spans: Any, span: FinishedSpan) -> None:
    remote = _PARENT_IS_REMOTE if span.is_local_root and span.parent_id else 0
    encoded = spans.add(
        trace_id=span.trace_id.to_bytes(16),
        span_id=span.span_id.to_bytes(8),
        parent_span_id=span.parent_id.to_bytes(8) if span.parent_id else b"",
        flags=_SAMPLED | _KNOWS_IF_REMOTE | remote,
        name=well_formed(span.name),
        kind=3 if span.kind == "client" else 1,
        start_time_unix_nano=_time(span.start_ns),
        end_time_unix_nano=_time(span.end_ns),
    )
    usual, already_encoded = _usual_for(span)
    encoded.MergeFromString(already_encoded)
    _fill(encoded.attributes, span.attributes, span.attributes.keys() - usual.keys())
    for event in span.events:
        added = encoded.events.add(name=well_formed(event.name), time_unix_nano=_time(event.time_ns))
        _fill(added.attributes, event.attributes)
    if span.link is not None:
        encoded.links.add(trace_id=span.link[0].to_bytes(16), span_id=span.link[1].to_bytes(8))
    if span.failed:
        encoded.status.code = Status.STATUS_CODE_ERROR
        encoded.status.message = well_formed(span.status_message)


def _usual_for(span: FinishedSpan) -> tuple[Attributes, bytes]:
    """Return the texts that all spans of this name share, and their cached bytes. That saves a quarter."""
    items, known = span.attributes.items(), _usual.get(span.name)
    if known is not None and known[0].items() <= items:
        return known
    usual: Attributes = {
        key: value
        for key, value in items
        if isinstance(value, str | bytes | list)
        and len(value) <= MAX_CACHED_VALUE_CHARS
        and (known is None or known[0].get(key) == value)
    }
    encoded = Span()
    _fill(encoded.attributes, usual)
    found = usual, encoded.SerializeToString()
    if len(found[1]) <= MAX_CACHED_BYTES:
        _usual[span.name] = found
    return found


def _time(time_ns: int) -> int:
    return int(time_ns) if 0 <= time_ns <= MAX_TIME_NS else MAX_TIME_NS * (time_ns > 0)


def _fill(pairs: Any, attributes: Mapping[str, Any], keys: Iterable[str] | None = None) -> None:
    add = pairs.add
    for key in attributes if keys is None else keys:
        pair, value = add(), attributes[key]
        try:
            pair.key = key
            if type(value) is str:
                # Given other text, protobuf leaves its UTF-8 attached to it for as long as it lives.
                pair.value.string_value = value if value.isascii() else value.encode()
            elif type(value) is int:
                pair.value.int_value = value
            elif type(value) is bytes:
                pair.value.string_value = value
            else:
                _set(pair.value, value)
        except (ValueError, TypeError, OverflowError):
            pair.key = well_formed(str(key))
            _set_as_text(pair.value, value)


def _set(target: Any, value: Any) -> None:
    if isinstance(value, float):
        # A backend that stores attributes as JSON refuses the batch over a NaN.
        if value - value:
            raise ValueError("not a finite number")
        target.double_value = value
    elif isinstance(value, bool):
        target.bool_value = value
    elif isinstance(value, int):
        target.int_value = value
    elif isinstance(value, (list, tuple)):
        target.array_value.SetInParent()
        for item in value:
            _set_as_text(target.array_value.values.add(), item)
    else:
        target.string_value = value


def _set_as_text(target: Any, value: Any) -> None:
    """Like `_set`, but what does not fit its own type goes as text."""
    try:
        _set(target, value)
    except (ValueError, TypeError, OverflowError):
        huge = isinstance(value, int) and value.bit_length() > 2000  # Python refuses to write its digits.
        target.string_value = hex(value) if huge else well_formed(str(value))


def _read(pairs: Any) -> Attributes:
    return {pair.key: _value(pair.value) for pair in pairs}


def _value(value: Any) -> AttributeValue:
    field = value.WhichOneof("value")
    if field == "array_value":
        return [str(_value(item)) for item in value.array_value.values]
    plain = getattr(value, field) if field else ""
    return plain if isinstance(plain, str | int | float) else ""


forks.register(forks.Step.CACHES, after_in_child=_empty_batch.cache_clear)
