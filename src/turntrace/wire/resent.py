"""Skips the part of a long history that a recent request also had, as an agent resends it with every call."""

from collections import deque
from collections.abc import Callable, Sequence
from operator import attrgetter

from msgspec import Struct

from turntrace.model.calls import Request

MAX_HISTORIES = 64
MAX_KEPT_BYTES = 4 << 20
_ENTRY_BYTES = 100  # Of the objects that keep one.
_STAND_IN = b'"turntrace: the entries that were read before"'


class _History(Struct, eq=False):
    body: bytes
    start: int  # Where its first entry begins in the body.
    entries: list[bytes]
    ends: list[int]  # Where each of them ends.
    size_bytes: int = 0

    def shared_with(self, body: bytes) -> int:
        """Return how many entries `body` has in the same place, or 0 if that is under half of them."""
        half = len(self.entries) // 2
        if not body.endswith(self.entries[half], 0, self.ends[half]):
            return 0
        count = len(self.entries)
        while not body.endswith(self.entries[count - 1], 0, self.ends[count - 1]):
            count -= 1  # The last ones often change, as when a cache marker moves on.
        earlier = memoryview(self.body)[self.start : self.ends[count - 1]]
        return count if body.startswith(earlier, self.start) else 0


class RecentHistories:
    """Entries are reused only where a body has the very same bytes, so no request can get another's.

    The reused ones are the same objects each time, which makes them quick to look up in later stages.
    """

    def __init__(self) -> None:
        self._histories: deque[_History] = deque(maxlen=MAX_HISTORIES)  # Newest first.

    def read(self, body: bytes, parse: Callable[[bytes], Request | None]) -> Request | None:
        """Return what `parse(body)` would."""
        for known in self._histories:
            if count := known.shared_with(body):
                request = parse(body[: known.start] + _STAND_IN + body[known.ends[count - 1] :])
                # The stand-in proves that those bytes began the history, and not some other field.
                if request and (prompt := request.prompt) and _STAND_IN in map(bytes, prompt.history[:1]):
                    self._histories.remove(known)
                    shared = _History(body, known.start, known.entries[:count], known.ends[:count])
                    prompt.history = self._extended(shared, prompt.history[1:])
                    return request
                break
        request = parse(body)
        if request and (prompt := request.prompt) and len(prompt.history) > 1:
            first = bytes(prompt.history[0])
            if (start := body.find(first)) >= 0:
                begun = _History(body, start, [first], [start + len(first)])
                prompt.history = self._extended(begun, prompt.history[1:])
        return request

    def _extended(self, history: _History, new: Sequence[bytes]) -> list[bytes]:
        """Return the history's entries and then the new ones. Keep it for the next request, if it can be."""
        history.size_bytes = 2 * len(history.body) + _ENTRY_BYTES * (len(history.entries) + len(new))
        if history.size_bytes > MAX_KEPT_BYTES:
            return [*history.entries, *new]
        body, end = history.body, history.ends[-1]
        gap = b", " if body.startswith(b", ", end) else b","
        added = [*map(bytes, new)]  # Copies, as a parser's entries would keep every earlier body alive.
        history.entries += added
        if body.startswith(gap.join([b"", *added]), end):
            history.ends += [end := end + len(gap) + len(entry) for entry in added]
            self._histories.appendleft(history)
            while sum(map(attrgetter("size_bytes"), self._histories)) > MAX_KEPT_BYTES:
                self._histories.pop()
        return history.entries


recent = RecentHistories()
