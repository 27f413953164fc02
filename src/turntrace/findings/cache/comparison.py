"""Compares two requests: where they first differ, and how much of the earlier is sent again."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from itertools import pairwise

from msgspec import Struct

from turntrace.findings.cache.prefix import Element, Prefix, Section, canonical, without_input
from turntrace.model.findings import Cause, Change

ALIKE = 0.5  # The share of a text that an edit of it keeps.
MAX_COMPARED_BYTES = 64_000  # Of the stretch in which two texts differ.
_ANSWERERS = (b"assistant", b"model")
_COMPACTION_BLOCK = re.compile(rb'"type"\s*:\s*"compaction')
_SUMMARY = re.compile(
    rb"(?is)\A(?=.{0,400}\b(summary|summarized|compacted)\b)"
    rb".{0,400}\b(conversation|earlier|previous|so far)\b"
)


class Difference(Struct, frozen=True):
    cause: Cause
    at: str | None = None
    change: Change | None = None
    bytes_before: int = 0  # Of the earlier request.


class Comparison:
    def __init__(self, old: Prefix, new: Prefix) -> None:
        self.old, self.new = (without_input(old), without_input(new)) if new.stored_history else (old, new)
        # A parse of each element would cost more than the rest of tracing, and most are equal as bytes.
        self._canonical: Callable[[bytes], bytes] = cache(canonical)

    def first_difference(self, extent: tuple[int, int]) -> Difference | None:
        """Look as far as `extent` of the old request: a section's number and a count of its elements."""
        last, count = extent
        bytes_before = 0
        for number in range(last + 1):
            old, new = self.old.sections[number], self.new.sections[number]
            if old is self.old.messages and (setting := self.changed_setting()):
                return setting
            index = self._common_length(old, new)
            if index < (count if number == last else max(len(old.elements), len(new.elements))):
                change = self._change(old.elements[index:], new.elements[index:])
                path = (old if change == "removed" else new).elements[index].path
                bytes_before += sum(len(each.json) for each in old.elements[:index])
                return Difference(old.cause, path, change, bytes_before)
            bytes_before += old.size
        return None

    def resent_bytes(self, sections: int = 3) -> float:
        """Return how much of the old request's first `sections` the new one has too, in any place."""
        pairs = zip(self.old.sections[:sections], self.new.sections, strict=False)
        return sum(self._resent(old.elements, new.elements) for old, new in pairs)

    @cached_property
    def appends(self) -> bool:
        """Whether the new messages are the old ones and more."""
        old, new = self.old.messages, self.new.messages
        return 0 < self._common_length(old, new) == len(old.elements) < len(new.elements)

    @cached_property
    def goes_on(self) -> bool:
        """Whether the new messages take up where the old ones ended, even if some were changed."""
        old, new = self.old.messages.elements, self.new.messages.elements
        if self.appends or not (old and new):
            return self.appends
        # Unrelated requests may all end with the same opening of an answer.
        if old[-1].role not in _ANSWERERS and any(self._equal(old[-1], each) for each in reversed(new)):
            return True
        if len(new) < len(old) + 2:
            return False
        # The last message may have had a clock or a reminder, which has moved on.
        was, now = old[-1].json, new[len(old) - 1].json
        answered = new[len(old)].role in (*_ANSWERERS, b"")
        same_before = len(old) > 2 and self._equal(old[-2], new[len(old) - 2])
        return answered and (same_before or _shared_bytes(was, now) >= ALIKE * len(was))

    @cached_property
    def is_compacted(self) -> bool:
        """Whether a summary stands in the place of old messages."""
        old, new = self.old.messages, self.new.messages
        common = self._common_length(old, new)
        fresh = new.elements[common:]
        if any(_COMPACTION_BLOCK.search(each.json) for each in fresh):
            return True
        shrank = len(old.elements) > max(common + 1, len(new.elements)) and new.size < old.size
        known = {each.json for each in old.elements}
        return shrank and any(each.json not in known and _SUMMARY.match(each.json) for each in fresh[:2])

    @cached_property
    def is_another_agent(self) -> bool:
        """Whether the new request has instructions of its own, as a critic or a titler does."""
        old, new = self.old, self.new
        same_tools = self._resent(old.tools.elements, new.tools.elements) > ALIKE * old.tools.size
        kept = self._resent(old.system.elements, new.system.elements)
        return not same_tools and kept < ALIKE * min(old.system.size, new.system.size or old.system.size)

    def _equal(self, old: Element, new: Element) -> bool:
        return old.json == new.json or self._canonical(old.json) == self._canonical(new.json)

    def _common_length(self, old: Section, new: Section) -> int:
        for index, pair in enumerate(zip(old.elements, new.elements, strict=False)):
            if not self._equal(*pair):
                return index
        return min(len(old.elements), len(new.elements))

    def changed_setting(self) -> Difference | None:
        old, new = self.old.settings, self.new.settings
        for path in old | new:
            if old.get(path) != new.get(path):
                change: Change = "added" if path not in old else "edited" if path in new else "removed"
                return Difference("settings_changed", path, change)
        return None

    def _change(self, old: Sequence[Element], new: Sequence[Element]) -> Change:
        """Tell what happened to the first of these elements, which differs."""
        if not (old and new):
            return "removed" if old else "added"
        was, now = ([self._canonical(each.json) for each in side] for side in (old, new))
        if was[1:] == now[1 : len(was)] and len(was) > 1:
            return "edited"
        gone, fresh = now.count(was[0]) < was.count(was[0]), was.count(now[0]) < now.count(now[0])
        # A history also grows at its end, perhaps by a message like the one that it lost.
        if gone != fresh:
            return "removed" if gone else "added"
        if gone:
            return "edited"
        return "reordered" if Counter(was) == Counter(now[: len(was)]) else "removed"

    def _resent(self, old: Sequence[Element], new: Sequence[Element]) -> float:
        was, now = (dict.fromkeys(each.json for each in side) for side in (old, new))
        gone = [each.json for each in old if each.json not in now]
        fresh = [each.json for each in new if each.json not in was]
        kept = sum(len(each.json) for each in old) - sum(map(len, gone))
        return kept + sum(map(_shared_bytes, gone, fresh))


def _shared_bytes(old: bytes, new: bytes) -> float:
    """Estimate how much of `old` is in `new`: their common ends, and pairs of words in between."""
    lengths = range(1, min(len(old), len(new)) + 1)
    head = bisect_left(lengths, True, key=lambda size: old[:size] != new[:size])
    tail = bisect_left(lengths[: len(lengths) - head], True, key=lambda size: old[-size:] != new[-size:])
    middles = [text[head : len(text) - tail] for text in (old, new)]
    was, now = (Counter(pairwise(text[:MAX_COMPARED_BYTES].split())) for text in middles)
    share = (was & now).total() / (was.total() or 1)
    # Any two texts in one language have some pairs in common.
    return head + tail + (min(share * len(middles[0]), len(middles[1])) if share >= ALIKE else 0)
