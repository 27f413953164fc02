"""Cuts a text stream into its events: server-sent events, or a JSON document on each line."""

import re
from collections.abc import Iterator, Sequence

from msgspec import Struct

_DATA = re.compile(rb"\ndata:([^\n]*)")
# An event's only data line, as nearly every server sends. Data in any other form is found as empty.
_ONLY_DATA = re.compile(rb"\n(?:data:([^\n]*+)\n(?=\n)|data:|[ \t]*+\{)")


class EventBatch(Struct):
    """The events that some chunks completed. They are found on demand, so skipping one costs nothing."""

    text: bytes  # It begins and ends with the separator.
    separator: bytes
    carried: int  # How much of the text came in earlier chunks.
    chunks: Sequence[bytes]
    times: Sequence[int]

    def walk(self) -> Iterator[tuple[bytes, int]]:
        """Yield each event's data, and the offset at which the event ends."""
        text, separator, start = self.text, self.separator, 0
        while (end := text.find(separator, start + len(separator))) >= 0:
            if data := _data(text[start:end]):
                yield data, end
            start = end

    def after(self, start: int) -> list[bytes]:
        """Return the data of every event past `start`."""
        text = self.text
        if all(found := _ONLY_DATA.findall(text, start)):
            return found
        return [data for event in text[start:].split(self.separator) if (data := _data(b"\n" + event))]

    def marked(self, start: int, marks: Sequence[re.Pattern[bytes]], last: bytes | None) -> list[bytes]:
        """Return the data of the events past `start` that match a mark, and of the last with `last`."""
        text, separator = self.text, self.separator
        spans: dict[int, int] = {}
        for mark in marks:
            end = start
            while found := mark.search(text, end):
                end = text.find(separator, found.start())
                spans[text.rfind(separator, 0, found.start())] = end
        if last and (at := text.rfind(last, start)) >= 0:
            spans[text.rfind(separator, 0, at)] = text.find(separator, at)
        return [data for begin in sorted(spans) if (data := _data(text[begin : spans[begin]]))]

    def time_of(self, end: int) -> int:
        """Return when the chunk that completed the event ending at `end` was read."""
        needed = end + len(self.separator) - self.carried
        for chunk, time in zip(self.chunks, self.times, strict=False):
            needed -= len(chunk)
            if needed <= 0:
                return time
        return self.times[-1]


class Splitter:
    """Holds only the event that is still arriving."""

    def __init__(self, separator: bytes) -> None:
        self._separator = separator
        self.rest = bytearray(separator)
        self._last_time = 0

    def split(self, chunks: Sequence[bytes], times: Sequence[int]) -> EventBatch | None:
        separator, rest = self._separator, self.rest
        data = b"".join(chunks)
        if ord("\r") in data:  # JSON has none inside its strings.
            chunks = [chunk.replace(b"\r", b"") for chunk in chunks]
            data = b"".join(chunks)
        carried, self._last_time = len(rest), times[-1]
        rest += data
        cut = rest.rfind(separator, max(len(separator), carried - len(separator) + 1))
        if cut < 0:
            return None
        self.rest = rest[cut:]
        del rest[cut + len(separator) :]
        return EventBatch(bytes(rest), separator, carried, chunks, times)

    def flush(self) -> EventBatch | None:
        """Return the last event, if the server did not close it."""
        if len(self.rest) == len(self._separator):
            return None
        return self.split([self._separator], [self._last_time])


def _data(event: bytes) -> bytes:
    """Return an event's data. It is bare JSON in a stream of lines, and when a Gemini stream fails."""
    bare = event.lstrip()
    return bare if bare.startswith(b"{") else b"\n".join(_DATA.findall(event))
