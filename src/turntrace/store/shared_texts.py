"""Keeps each message once in a segment, though every later request repeats it.

A long attribute is replaced by `turntrace.shared.<its key>`, which lists the stretches of the same file that
it is made of. New text goes ahead of its batch, in a field that other readers of OTLP skip. So a segment
needs no other file, and a batch needs nothing that was written after it.
"""

import re
from collections.abc import Sequence
from typing import BinaryIO

from msgspec.structs import replace

from turntrace.model.finished import Attributes, FinishedSpan
from turntrace.util.bounded import BoundedDict

MIN_SHARED_CHARS = 1024
MAX_RECENT_TEXTS = 16
_MAX_OVERLAP_TRIES = 3
_PREFIX = "turntrace.shared."
_MESSAGE_START = b'{"role"'
_FIELD_TAG, _LENGTH_BYTES = b"\xc2\x3e", 5  # Protobuf's field 1000, and its length as a padded varint.

_Stretches = list[tuple[int, int]]  # Each one's start and end in the file.


class SharedTexts:
    """The texts of one segment, as its writer knows them."""

    def __init__(self) -> None:
        self._starts: dict[bytes, int] = {}
        # By trace and key: the last list of messages, and its stretches up to the closing bracket.
        self._recent: BoundedDict[tuple[int, str], tuple[bytes, _Stretches]] = BoundedDict(MAX_RECENT_TEXTS)
        self._new: list[bytes] = []
        self._position = 0

    def share(self, spans: Sequence[FinishedSpan], offset: int) -> tuple[bytes, list[FinishedSpan]]:
        """Return the new text, which must be written at `offset`, and the spans that refer to it."""
        self._position = offset + len(_FIELD_TAG) + _LENGTH_BYTES
        shortened = [self._shortened(span) for span in spans]
        text, self._new = b"".join(self._new), []
        length = bytes(
            len(text) >> 7 * n & 0x7F | 0x80 * (n < _LENGTH_BYTES - 1) for n in range(_LENGTH_BYTES)
        )
        return text and _FIELD_TAG + length + text, shortened

    def _shortened(self, span: FinishedSpan) -> FinishedSpan:
        long = [
            (key, value)
            for key, value in span.attributes.items()
            if isinstance(value, (str, bytes)) and len(value) >= MIN_SHARED_CHARS
        ]
        if not long:
            return span
        attributes: Attributes = span.attributes.copy()
        for key, value in long:
            text = value.encode(errors="replace") if isinstance(value, str) else value
            stretches = self._stretches_of(text, (span.trace_id, key))
            attributes[_PREFIX + key] = " ".join([f"{start}+{end - start}" for start, end in stretches])
            del attributes[key]
        return replace(span, attributes=attributes)

    def _stretches_of(self, text: bytes, source: tuple[int, str]) -> _Stretches:
        start, last = 0, len(text) - 1
        stretches: _Stretches = []
        earlier, its_stretches = self._recent.get(source, (b"", []))
        # A request most often repeats the last but for its closing bracket, or, once cut, from further on.
        tries = _MAX_OVERLAP_TRIES if earlier else 0
        while start < last:
            found = text.find(_MESSAGE_START, start + 2)
            end = last if found < 0 else found - 1  # Before the comma.
            piece, tries = text[start:end], tries - 1
            at = earlier.find(piece, 0, -1) if tries >= 0 else -1
            if at >= 0 and text.startswith(memoryview(earlier)[at:-1], start, last):
                stretches += _without_start(its_stretches, at)
                start, tries = start + len(earlier) - 1 - at, 0
            else:
                self._add(piece, stretches)
                start = end
        if text.startswith(_MESSAGE_START, 1):
            self._recent[source] = text, stretches.copy()
        self._add(text[last:], stretches)
        return stretches

    def _add(self, piece: bytes, stretches: _Stretches) -> None:
        start = self._starts.setdefault(piece, self._position)
        if start == self._position:
            self._new.append(piece)
            self._position += len(piece)
        end = start + len(piece)
        if stretches and stretches[-1][1] == start:
            start = stretches.pop()[0]
        stretches.append((start, end))


def _without_start(stretches: _Stretches, size: int) -> _Stretches:
    index = 0
    while size >= (length := stretches[index][1] - stretches[index][0]):
        index, size = index + 1, size - length
    return [(stretches[index][0] + size, stretches[index][1]), *stretches[index + 1 :]]


def restore(span: FinishedSpan, file: BinaryIO) -> None:
    """Put a stored span's long attributes back, from the segment that it was read from."""
    for key in [key for key in span.attributes if key.startswith(_PREFIX)]:
        pieces = []
        for start, length in re.findall(r"(\d{1,10})\+(\d{1,9})", str(span.attributes.pop(key))):
            file.seek(int(start))
            pieces.append(file.read(int(length)))
        span.attributes[key.removeprefix(_PREFIX)] = b"".join(pieces).decode(errors="replace")
