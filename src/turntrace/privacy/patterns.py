"""What the masking rules share. They read UTF-8 bytes, where searching and changing case are cheapest.

They test for a needle with `rfind`, which takes half the time of `in`, and for one byte as a number.
"""

import hashlib
import re
from collections.abc import Iterator
from functools import cache

REDACTED = b"[REDACTED]"

# A start, an end and what goes in between. None stands for a candidate that proved harmless, so
# that the masker can count the work done.
Finding = tuple[int, int, bytes] | None
Findings = Iterator[Finding]


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:12]


@cache
def compiled(pattern: bytes) -> re.Pattern[bytes]:
    """Compiled on first use, as a process that captures no content needs few of them."""
    return re.compile(pattern)
