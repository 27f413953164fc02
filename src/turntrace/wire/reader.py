"""What all formats share in reading a reply: telling a body from a stream, timing it, and skipping."""

import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Sequence
from typing import ClassVar, Generic, TypeVar

from msgspec import Raw

from turntrace.calls import Reply
from turntrace.wire.decoding import Decoder
from turntrace.wire.errors import note_refusal
from turntrace.wire.events import Batch, Splitter

Event = TypeVar("Event")

_read_array = Decoder(list[Raw])


class ReplyReader(Generic[Event]):
    """A format folds its events into the shape of its plain reply, and reads both in `conclude`."""

    decode: Decoder[Event]
    # With content off and the first token seen, only events that hold one of these are decoded. A
    # quote inside a JSON string is escaped, so the model's text cannot pass for a key. None: all are.
    marks: ClassVar[Sequence[re.Pattern[bytes]] | None] = None
    separator = b"\n\n"

    def __init__(self, content_type: str, status: int, content: bool) -> None:
        self.reply = Reply()
        self.content = content
        self._content_type = content_type.lower()
        self._refused = status >= 300
        self._begun = False  # Some content has arrived.
        self._body: list[bytes] = []
        self._take: Callable[[Sequence[bytes], Sequence[int]], None] = self._sniff
        self._splitter: Splitter | None = None

    def read_body(self, data: bytes) -> bool:
        """Take a whole reply. False if it could not be read."""
        event = self.decode(data)
        if event is not None:
            self.read_events([event])
        return event is not None

    def read_events(self, events: Iterable[Event]) -> None:
        raise NotImplementedError

    def has_content(self, event: Event) -> bool:
        """Whether the event has text, reasoning text or the start of a tool call."""
        return False

    def conclude(self) -> None:
        """Fill `reply` from what was read."""

    def feed(self, chunks: Sequence[bytes], times: Sequence[int]) -> None:
        """Take the next chunks, with the time at which each was read, or 0 if that is unknown."""
        if chunks:
            self._take(chunks, times)

    def finish(self) -> Reply:
        reply, data = self.reply, b"".join(self._body)
        if self._splitter is not None:
            self._read_batch(self._splitter.flush())
        elif self._refused:
            note_refusal(reply, data)
        elif data.lstrip().startswith(b"["):  # Gemini's stream, when it is not asked for as events.
            documents = _read_array(data)
            self.read_events(self.decode.each([*map(bytes, documents or ())]))
            reply.complete, data = documents is not None, b""
        elif data:
            reply.complete = self.read_body(data)
        self.conclude()
        if self.content and data and reply.complete:
            reply.raw = data
        return reply

    def _sniff(self, chunks: Sequence[bytes], times: Sequence[int]) -> None:
        """Servers mislabel their replies, so the first byte that is not blank decides."""
        if "amazon.eventstream" in self._content_type and not self._refused:
            from turntrace.wire.bedrock.frames import FrameReader

            self._take = FrameReader(self).feed
            self._take(chunks, times)
            return
        for index, chunk in enumerate(chunks):
            if chunk := chunk.lstrip(BOM_UTF8 + b" \t\r\n"):
                if self._refused or (chunk[:1] in b"{[<" and self.separator != b"\n"):
                    self._take = lambda chunks, times: self._body.extend(chunks)
                else:
                    self._splitter, self._take = Splitter(self.separator), self._split
                self._take([chunk, *chunks[index + 1 :]], times[index:])
                return

    def _split(self, chunks: Sequence[bytes], times: Sequence[int]) -> None:
        assert self._splitter is not None
        self._read_batch(self._splitter.split(chunks, times))

    def _read_batch(self, batch: Batch | None) -> None:
        if batch is None:
            return
        end = 0
        if not self._begun:
            for data, end in batch.walk():
                if self.read_timed(data, lambda end=end: batch.time_of(end)):  # type: ignore[misc]
                    break
            else:
                return
        skipping = self.marks is not None and not self.content
        self.read_untimed(batch.marked(end, self.marks or ()) if skipping else batch.after(end))

    def read_timed(self, data: bytes, time: Callable[[], int]) -> bool:
        """Read an event from before the first token. True once that has come."""
        reply = self.reply
        reply.first_chunk_ns = reply.first_chunk_ns or time()
        events = self.decode.each(self._without_end([data]))
        if any(map(self.has_content, events)):
            self._begun, reply.first_content_ns = True, time()
        self.read_events(events)
        return self._begun

    def read_untimed(self, documents: list[bytes]) -> None:
        self.read_events(self.decode.each(self._without_end(documents)))

    def _without_end(self, documents: list[bytes]) -> list[bytes]:
        if documents and documents[-1][:10].strip() == b"[DONE]":
            self.reply.complete = True
            return documents[:-1]
        return documents


def marks_of(*patterns: bytes) -> list[re.Pattern[bytes]]:
    """Each pattern should begin with a literal, and a rare letter at that: it makes the search quick."""
    return [re.compile(pattern.replace(b'":', rb'"\s*:\s*')) for pattern in patterns]
