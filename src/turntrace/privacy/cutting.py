"""Cuts the middle out of a long text, and keeps enough around each cut to recognise a secret there."""

import re
from typing import NamedTuple

MARGIN = 4096  # Characters past each cut that are searched for secrets, and never sent.
MARK = "… [truncated: "

_MAX_LINE_CHARS = 100  # Of a wrapped key, with a line number or diff mark before it.
_MIN_RANDOM_ALPHABET = 16
_ENCODED_RUN = r"[A-Za-z0-9+/=_.\\-]{60,}"


class Ends(str):
    """The head and the tail, each with its margin, of a string that had `length` characters."""

    length: int


class Cut(NamedTuple):
    """A text in three pieces. Secrets are sought in all of them together, and `margins` is then dropped."""

    head: str
    margins: str = ""
    tail: str = ""
    left_out: int = 0

    def marked(self, head: str, tail: str) -> str:
        """Join the masked head and tail, and say how much is missing between them."""
        return f"{head}{MARK}{self.left_out} more characters] …{tail}" if self.left_out else head


def ends_of(text: str, limit: int) -> Ends:
    """Copy all that `cut` needs for this limit or a lower one. `text` must be longer than the copy."""
    side = (limit + 1) // 2 + MARGIN
    ends = Ends(text[:side] + text[-side:])
    ends.length = len(text)
    return ends


def cut(text: str, limit: int | None) -> Cut:
    """Keep `limit` characters at most: half from the start, and half from the end."""
    length = kept = len(text)
    if isinstance(text, Ends):
        length, kept = text.length, kept - 2 * MARGIN
    kept = kept if limit is None else min(kept, limit)
    if kept == length:
        return Cut(text)
    head_end, tail_start = kept - kept // 2, len(text) - kept // 2
    if length - kept <= 2 * MARGIN:
        return Cut(text[:head_end], text[head_end:tail_start], text[tail_start:], length - kept)
    before, after = text[head_end : head_end + MARGIN], text[tail_start - MARGIN :]
    start = max(MARGIN, _encoded_length(after))
    margins = _spliced(before, after[:start])
    return Cut(text[:head_end], margins, after[start:], length - head_end - len(after[start:]))


def _encoded_length(text: str) -> int:
    """Measure the random-looking data that `text` opens with: the rest of a key whose start is unseen."""
    end = lines = 0
    for run in re.finditer(_ENCODED_RUN, text):
        if run.start() - end > _MAX_LINE_CHARS // (4 if lines else 1):
            break
        end, lines = run.end(), lines + 1
    if len(set(text[:end])) < _MIN_RANDOM_ALPHABET:
        return 0
    # The last line of a wrapped key is too short to match.
    last_line = re.compile(rf"\s{{0,8}}.{{0,{_MAX_LINE_CHARS}}}").match(text, end) if lines > 1 else None
    return last_line.end() if last_line else end


def _spliced(before: str, after: str) -> str:
    """Join at line ends where some are near, so that a table goes on under its heading."""
    end, start = before.rfind("\n", -MARGIN // 4), after.find("\n", 0, MARGIN // 4)
    return before[:end] + after[start:] if end >= 0 and start >= 0 else before + after
