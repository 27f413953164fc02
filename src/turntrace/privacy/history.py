"""A request's messages, each cleaned and encoded once however often an agent resends it."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from operator import attrgetter, itemgetter
from typing import Any

from msgspec import DecodeError, Raw, Struct

from turntrace.model.finished import Encoded
from turntrace.model.messages import Media, Message, Prompt, Text, ToolResult
from turntrace.privacy import policy
from turntrace.privacy.cleaning import Cleaner, View
from turntrace.privacy.media import Images
from turntrace.privacy.shapes import SHAPES
from turntrace.privacy.snapshot import UNLIMITED

MAX_CACHE_BYTES = 14_000_000  # With the cleaners' short texts, under 16 MB.
_ENTRY_OVERHEAD = 500  # The key's and the entry's own objects.
MAX_KEY_BYTES = 32_000  # A longer entry is known by its hash.
_PIECES = attrgetter("pieces")
_LONE_SURROGATE = rb"(?i)(\\\\|\\ud[89ab]..\\ud[c-f]..)|\\ud[89a-f].."


class Entry(Struct, gc=False):
    """One entry of a history, encoded in each of a view's shapes."""

    pieces: tuple[bytes, ...]
    size: int
    is_system: bool = False
    is_answer: bool = False
    has_media: bool = False


Read = Callable[[Raw], Any]
Make = Callable[[Any], Entry]


class Cache:
    """Keeps recent entries, bounded by bytes. When its newer half is full, the older half is dropped."""

    def __init__(self) -> None:
        self._newer: defaultdict[tuple[Read, Make], dict[bytes, Entry]] = defaultdict(dict)
        self._older = self._newer.copy()
        self._bytes = 0

    def cached(self, raws: Iterable[Raw], read: Read, make: Make) -> Iterator[Entry | None]:
        """Yield each one's cached entry, or None. This is the quick path for a resent history."""
        return map(self._newer[read, make].get, map(bytes, raws))

    def entry(self, raw: Raw, read: Read, make: Make) -> Entry:
        key = bytes(raw) if len(raw) <= MAX_KEY_BYTES else hashlib.sha256(raw).digest()
        if entry := self._newer[read, make].get(key):
            return entry
        entry = self._older[read, make].pop(key, None) or make(_decoded(raw, read))
        cost = _ENTRY_OVERHEAD + len(key) + sum(map(len, entry.pieces))
        if cost <= MAX_CACHE_BYTES // 2:
            if self._bytes + cost > MAX_CACHE_BYTES // 2:
                self._older, self._newer, self._bytes = self._newer, defaultdict(dict), 0
            self._newer[read, make][key] = entry
            self._bytes += cost
        return entry


class Histories:
    """Encodes prompts as one view sees them."""

    def __init__(self, view: View, cleaner: Cleaner, cache: Cache, max_bytes: int | None) -> None:
        self._view, self._cleaner = view, cleaner
        self._entry, self._cached = cache.entry, cache.cached
        self._max_bytes = max_bytes or UNLIMITED
        self._shapes = [SHAPES[name] for name in view.shapes]

    def encode(self, prompt: Prompt, own: list[Message], images: Images | None) -> list[Encoded]:
        """Return each shape's attributes. `own` is the user's cleaned prompt, if the history hides it."""
        history, read = prompt.history, prompt.read_entry
        system = []
        if prompt.system is not None and self._view.allowed >= policy.SYSTEM_PROMPT:
            system.append(self._entry(prompt.system, prompt.read_system, self._instructions))
        first = 0
        while first < len(history):
            entry = self._entry(history[first], read, self._instructions)
            if not entry.is_system:
                break
            system.append(entry)
            first += 1
        room = self._max_bytes - sum(entry.size for entry in system)

        kept: list[Entry] = []
        make = self._messages
        newest_first = range(len(history) - 1, first - 1, -1)
        for index, known in zip(newest_first, self._cached(reversed(history), read, make), strict=False):
            entry = known or self._entry(history[index], read, make)
            room -= entry.size
            if room < 0 and any(each.size for each in kept):
                note = Message("system", [Text(f"[truncated: {index + 1 - first} earlier messages]")])
                kept.append(self._encoded([note]))
                break
            if images is not None:
                if entry.is_answer:
                    images = None  # What the model has answered is history, which keeps its markers.
                elif entry.has_media:
                    entry = make(_decoded(history[index], read), images)
            kept.append(entry)
        if own:
            kept.append(self._encoded(own))
        kept.reverse()

        tools = None
        if prompt.tools is not None and self._view.allowed >= policy.SYSTEM_PROMPT:
            tools = self._entry(prompt.tools, prompt.read_tools, self._tools)
        return [
            shape.request(_pieces(system, index), _pieces(kept, index), tools.pieces[index] if tools else b"")
            for index, shape in enumerate(self._shapes)
        ]

    def _instructions(self, messages: list[Message]) -> Entry:
        if not messages or any(message.role != "system" for message in messages):
            return Entry((b"",) * len(self._shapes), 0)
        cleaned = self._cleaner.messages(messages, self._view, None)
        pieces = tuple(shape.instructions(cleaned) for shape in self._shapes)
        return Entry(pieces, max(map(len, pieces)), is_system=True)

    def _messages(self, messages: list[Message], images: Images | None = None) -> Entry:
        cleaned = self._cleaner.messages(messages, self._view, images)
        entry = self._encoded(cleaned)
        if entry.size > self._max_bytes and images is None:
            entry = self._newest_parts(cleaned)
        for message in messages:
            entry.is_answer |= message.role == "assistant"
            if "media" in self._view.allowed:
                entry.has_media |= any(isinstance(part, Media | ToolResult) for part in message.parts)
        return entry

    def _newest_parts(self, messages: list[Message]) -> Entry:
        """Keep the last parts of an entry that is by itself over the limit."""
        singles = [Message(message.role, [part]) for message in messages for part in message.parts]
        room, start = self._max_bytes - self._encoded(singles[-1:]).size, len(singles) - 1
        while start and (room := room - self._encoded([singles[start - 1]]).size - 1) >= 0:
            start -= 1
        note = [Message("system", [Text(f"[truncated: {start} earlier parts]")])] if start else []
        return self._encoded(note + singles[start:])

    def _tools(self, tools: list[Any]) -> Entry:
        cleaned = self._cleaner.tools(tools)
        pieces = tuple(shape.tools(cleaned) for shape in self._shapes)
        if len(pieces[0]) > self._max_bytes:
            for tool in cleaned:
                tool.description, tool.parameters = "[truncated: too many tools to describe]", None
            pieces = tuple(shape.tools(cleaned) for shape in self._shapes)
        return Entry(pieces, 0)

    def _encoded(self, messages: list[Message]) -> Entry:
        pieces = tuple([shape.messages(messages) for shape in self._shapes])
        size = max(map(len, pieces))
        return Entry(pieces, size and size + 1)


def _pieces(entries: list[Entry], index: int) -> list[bytes]:
    return [*filter(None, map(itemgetter(index), map(_PIECES, entries)))]


def _decoded(raw: Raw, read: Callable[[Raw], Any]) -> Any:
    try:
        return read(raw)
    except DecodeError:
        # Half an emoji is valid JSON to a provider, but not to a strict reader.
        return read(Raw(re.sub(_LONE_SURROGATE, lambda found: found[1] or b"?", bytes(raw))))
