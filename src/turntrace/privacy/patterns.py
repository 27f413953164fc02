"""What the masking rules share. They read UTF-8 bytes, where searching and changing case are cheapest."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from functools import cache

REDACTED = b"[REDACTED]"
# Each is a start, an end and a replacement. None is a unit of work, which the masker counts to limit it.
Findings = Iterator[tuple[int, int, bytes] | None]
_PARTS = {  # Named parts of patterns. Each allows for text that was escaped, perhaps several times over.
    b"{value}": rb"(?:{quote}([^\"'`\\\r\n]++)|((?:[^\s\"'`\\<,]|\\(?![nrt\"'\\]))++))",  # "two words", one
    b"{quote}": rb"(?:\\{0,7}+[\"'`])",
    b"{space}": rb"(?:(?:\s|\\{1,8}+[nrt]){1,60}+)",
}


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:12]


@cache
def compiled(pattern: bytes) -> re.Pattern[bytes]:
    """Compile a pattern on first use, as a process that captures no content needs few of them."""
    for name, part in _PARTS.items():
        pattern = pattern.replace(name, part)
    return re.compile(pattern)


def any_of(words: Iterable[bytes]) -> bytes:
    """Return a pattern for any of `words`, grouped by first byte so that most are ruled out at once."""
    groups: dict[bytes, list[bytes]] = {}
    for word in words:
        groups.setdefault(re.escape(word[:1]), []).append(re.escape(word[1:]).replace(b"\\\\", rb"\\++"))
    return b"|".join(b"%s(?:%s)" % (first, b"|".join(rests)) for first, rests in groups.items())
