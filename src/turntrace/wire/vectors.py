"""What the readers of embeddings share: the vectors are measured, and never decoded or kept."""

import re

from turntrace.wire.reader import Event, ReplyReader

_FIRST_VECTOR = re.compile(rb'"(?:embeddings?|values|float)"\s*:\s*(?:\[[\[\s]*+([-\d][^\]]*)|"([^"]*))')
_FLOAT_BYTES = 4


class VectorReader(ReplyReader[Event]):
    keeps_content = False

    def read_body(self, data: bytes) -> bool:
        self.reply.dimensions = dimensions_in(data)
        return super().read_body(data)


def dimensions_in(data: bytes) -> int | None:
    """Return the length of a reply's first vector, which is a list of numbers or base64 of floats."""
    if (found := _FIRST_VECTOR.search(data)) is None:
        return None
    numbers, base64 = found.groups()
    if numbers:
        return numbers.count(b",") + 1
    return len(base64.replace(b"\\", b"").rstrip(b"=")) * 3 // 4 // _FLOAT_BYTES or None
