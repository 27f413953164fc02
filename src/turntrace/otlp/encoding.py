"""Writes spans and logs as OTLP export requests. Two batches joined are one batch.

It writes protobuf's wire format itself, since the library would add 4 MB and 20 ms to every traced process.
Field numbers are those of opentelemetry-proto. A span is a list of pieces, so content is copied only once.
As in the library, an empty field is left out: `store/open_spans.py` rewrites a span in place.
"""

import math
import struct
from collections.abc import Iterable, Mapping
from functools import lru_cache

from turntrace import __version__
from turntrace.model.finished import FinishedLog, FinishedSpan
from turntrace.otlp.resource import SCOPE_NAME, resource_attributes
from turntrace.settings.model import Settings
from turntrace.util import forks
from turntrace.util.diagnostics import guard

MAX_CACHED, MAX_CACHED_VALUE_CHARS = 512, 200
MAX_TIME_NS = (1 << 64) - 1
PARENT_IS_REMOTE = 0x200
_SAMPLED, _KNOWS_IF_REMOTE = 0x1, 0x100
_KINDS = {"internal": 1, "client": 3}
_SEVERITIES = {"debug": 5, "info": 9, "warn": 13, "error": 17}
_STATUS_ERROR = 2
_VARINT, _FIXED_64, _SIZED, _FIXED_32 = 0, 1, 2, 5  # The wire types.
# A tag is a field's number and its wire type. These are the fields of `AnyValue`.
_STRING, _BOOL, _INT = 1 << 3 | _SIZED, 2 << 3 | _VARINT, 3 << 3 | _VARINT
_DOUBLE, _ARRAY = 4 << 3 | _FIXED_64, 5 << 3 | _SIZED

Pieces = list[bytes]


class ExportRequest:
    """One batch of spans or of logs. A value that OTLP cannot hold is sent as text."""

    def __init__(self, settings: Settings) -> None:
        self.count = self.size = 0
        self._settings = settings
        self._pieces: Pieces = []

    def add(self, item: FinishedSpan | FinishedLog) -> None:
        with guard("encoding a span or log"):
            fields = _span(item) if isinstance(item, FinishedSpan) else _log(item)
            header = _header(2, size := sum(map(len, fields)))
            self._pieces += header, *fields
            self.count, self.size = self.count + 1, self.size + len(header) + size

    def take(self) -> tuple[bytes, int]:
        """Return the request and its number of items. The next item begins another."""
        resource, scope = _resource_and_scope(self._settings)
        head = resource + _header(2, len(scope) + self.size) + scope
        taken = b"".join([_header(1, len(head) + self.size), head, *self._pieces]), self.count
        self._pieces, self.count, self.size = [], 0, 0
        return taken


def encode_spans(spans: Iterable[FinishedSpan], settings: Settings) -> bytes:
    request = ExportRequest(settings)
    for span in spans:
        request.add(span)
    return request.take()[0]


def well_formed(text: str) -> str:
    """Return `text` without lone surrogates, which UTF-8 cannot hold."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


@lru_cache(maxsize=4)
def _resource_and_scope(settings: Settings) -> tuple[bytes, bytes]:
    resource = b"".join(_attributes(1, resource_attributes(settings)))
    return _sized(1, resource), _sized(1, _text(1, SCOPE_NAME) + _text(2, __version__))


def _span(span: FinishedSpan) -> Pieces:
    pieces = [
        _header(1, 16) + span.trace_id.to_bytes(16),
        _header(2, 8) + span.span_id.to_bytes(8),
        _header(4, 8) + span.parent_id.to_bytes(8) if span.parent_id else b"",
        _name_kind_and_flags(span.name, span.kind, span.is_local_root and span.parent_id != 0),
        _time(7, span.start_ns),
        _time(8, span.end_ns),
        *_attributes(9, span.attributes),
    ]
    for event in span.events:
        fields = [_time(1, event.time_ns), _text(2, event.name), *_attributes(3, event.attributes)]
        pieces.append(_sized(11, b"".join(fields)))
    if span.link is not None:
        pieces.append(_sized(13, _sized(1, span.link[0].to_bytes(16)) + _sized(2, span.link[1].to_bytes(8))))
    if span.failed:
        pieces.append(_sized(15, _text(2, span.status_message) + _integer(3, _STATUS_ERROR)))
    return pieces


@lru_cache(maxsize=MAX_CACHED)
def _name_kind_and_flags(name: str, kind: str, parent_is_remote: bool) -> bytes:
    flags = struct.pack("<I", _SAMPLED | _KNOWS_IF_REMOTE | PARENT_IS_REMOTE * parent_is_remote)
    return _text(5, name) + _integer(6, _KINDS[kind]) + _varint(16 << 3 | _FIXED_32) + flags


def _log(log: FinishedLog) -> Pieces:
    return [
        _time(1, log.time_ns),
        _integer(2, _SEVERITIES[log.severity]),
        _text(3, log.severity.upper()),
        _value_field(5, log.name),
        *_attributes(6, log.attributes),
        _sized(9, log.trace_id.to_bytes(16)) if log.trace_id else b"",
        _sized(10, log.span_id.to_bytes(8)) if log.span_id else b"",
        _time(11, log.time_ns),
        _text(12, log.name),
    ]


def _attributes(number: int, attributes: Mapping[str, object]) -> Pieces:
    pieces = []
    for key, value in attributes.items():
        if (type(value) is str and len(value) <= MAX_CACHED_VALUE_CHARS) or type(value) is int:
            pieces.append(_short_attribute(number, key, value))
        else:
            tag, data = _value(value)
            pieces += _attribute_head(number, key, tag, len(data)), data
    return pieces


@lru_cache(maxsize=MAX_CACHED)
def _short_attribute(number: int, key: str, value: str | int) -> bytes:
    tag, data = _value(value)
    return _attribute_head(number, key, tag, len(data)) + data


@lru_cache(maxsize=MAX_CACHED)
def _attribute_head(number: int, key: str, tag: int, size: int) -> bytes:
    """Return all of a `KeyValue` that comes before its value's data. Unlike the data, it seldom changes."""
    value_head = _value_head(2, tag, size)
    key_field = _text(1, str(key))
    return _header(number, len(key_field) + len(value_head) + size) + key_field + value_head


def _value_field(number: int, value: object) -> bytes:
    tag, data = _value(value)
    return _value_head(number, tag, len(data)) + data


@lru_cache(maxsize=MAX_CACHED)
def _value_head(number: int, tag: int, size: int) -> bytes:
    """Return all of an `AnyValue` that comes before its data."""
    head = _varint(tag) + _varint(size) if tag & 7 == _SIZED else _varint(tag)
    return _header(number, len(head) + size) + head


def _value(value: object) -> tuple[int, bytes]:
    """Return the tag and data of an `AnyValue`. What fits none of its types goes as text."""
    if isinstance(value, str):
        return _STRING, _utf_8(value)
    if isinstance(value, int):
        if isinstance(value, bool):
            return _BOOL, _varint(value)
        if -(1 << 63) <= value < 1 << 63:
            return _INT, _varint(value if value >= 0 else value + (1 << 64))
        if value.bit_length() > 2000:  # Python refuses to write its digits.
            value = hex(value)
    elif isinstance(value, bytes):  # Content, which is in UTF-8 already.
        return _STRING, value
    elif isinstance(value, float) and math.isfinite(value):  # A NaN makes some backends refuse the batch.
        return _DOUBLE, struct.pack("<d", value)
    elif isinstance(value, (list, tuple)):
        return _ARRAY, b"".join([_value_field(1, item) for item in value])
    return _STRING, _utf_8(str(value))


def _text(number: int, text: str) -> bytes:
    return _sized(number, _utf_8(text)) if text else b""


def _sized(number: int, data: bytes) -> bytes:
    return _header(number, len(data)) + data


@lru_cache(maxsize=MAX_CACHED)
def _header(number: int, size: int) -> bytes:
    return _varint(number << 3 | _SIZED) + _varint(size)


def _integer(number: int, value: int) -> bytes:
    return _varint(number << 3 | _VARINT) + _varint(value)


def _time(number: int, time_ns: int) -> bytes:
    if not 0 < time_ns <= MAX_TIME_NS:
        return _time(number, MAX_TIME_NS) if time_ns > 0 else b""
    return struct.pack("<BQ", number << 3 | _FIXED_64, int(time_ns))


def _varint(value: int) -> bytes:
    """Return `value` in groups of seven bits, lowest first. The eighth bit says that more follow."""
    return value.to_bytes() if value < 0x80 else (value & 0x7F | 0x80).to_bytes() + _varint(value >> 7)


def _utf_8(text: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError:
        return well_formed(text).encode()


forks.register(forks.Step.CACHES, after_in_child=_resource_and_scope.cache_clear)
