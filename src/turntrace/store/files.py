"""The store's files: segments of joined OTLP batches, each with an index beside it.

Only one process ever adds to a segment, so there are no locks.
"""

import os
from pathlib import Path
from typing import NamedTuple

from turntrace.util.diagnostics import suppress

FOLDER = "traces-v1"  # The number is the format's version.
SPANS, SCORES = ".otlp", ".scores"
MOST_BYTES = 500_000_000
SEGMENT_BYTES = 4_000_000
# What a segment is taken to need beyond its length, which also bounds the number of files.
SEGMENT_OVERHEAD = 24_000


class Segment(NamedTuple):
    modified_ns: int
    path: str
    size: int


def index_path(segment_path: str) -> str:
    return segment_path.removesuffix(".otlp") + ".index"


def index_lines(segment: Segment) -> list[bytes]:
    try:
        with open(index_path(segment.path), "rb", buffering=0) as file:
            return file.read().split(b"\n")[1:]
    except OSError:
        return []


def segments(directory: Path, ending: str | tuple[str, ...] = SPANS) -> list[Segment]:
    """The least recently written first."""
    found = []
    with suppress(FileNotFoundError), os.scandir(directory / FOLDER) as entries:
        for entry in entries:
            if entry.name.endswith(ending):
                try:
                    status = entry.stat()
                except OSError:
                    continue  # Another process has just pruned it.
                found.append(Segment(status.st_mtime_ns, entry.path, status.st_size))
    return sorted(found)


def weight(segment: Segment) -> int:
    """Its share of the cap, its index included."""
    return segment.size * 5 // 4 + SEGMENT_OVERHEAD


def append(path: str, data: bytes) -> int:
    """Add `data` to a private file, and return the offset at which it starts."""
    with open(path, "ab", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        offset = file.tell()
        file.write(data)
    return offset


def over_the_cap(directory: Path) -> list[Segment]:
    """The oldest segments, which have to go. A tenth more goes than must, so that this is rare."""
    stored = segments(directory, (SPANS, SCORES))
    total = sum(map(weight, stored))
    doomed: list[Segment] = []
    if total > MOST_BYTES:
        for segment in stored[:-1]:
            if total <= MOST_BYTES * 0.9:
                break
            doomed.append(segment)
            total -= weight(segment)
    return doomed


def oldest_to_free(directory: Path, size: int) -> list[Segment]:
    """Return the oldest files that hold `size` bytes between them, or none if all of them hold less."""
    stored = segments(directory, (SPANS, SCORES))
    for count, segment in enumerate(stored, 1):
        size -= segment.size
        if size <= 0:
            return stored[:count]
    return []


def remove(segment: Segment) -> None:
    for path in (index_path(segment.path), segment.path):
        with suppress(OSError):
            os.remove(path)
