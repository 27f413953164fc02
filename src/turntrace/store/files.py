"""The store's files: segments of joined OTLP batches, each with an index beside it.

Only one process ever adds to a segment, so there are no locks.
"""

import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec

from turntrace.util.diagnostics import suppress

T = TypeVar("T")

FOLDER = "traces-v1"  # The number is the format's version.
OPEN_FOLDER = f"{FOLDER}/open"
SPANS, SCORES = ".otlp", ".scores"
MAX_STORE_BYTES = 500_000_000


class Segment(NamedTuple):
    modified_ns: int
    path: str
    size: int


def new_path(directory: Path, ending: str) -> Path:
    return directory / FOLDER / f"{time.time_ns():x}-{os.urandom(4).hex()}{ending}"


def index_path(segment_path: str) -> str:
    return segment_path.removesuffix(SPANS) + ".index"


def segments(directory: Path, ending: str | tuple[str, ...] = SPANS) -> list[Segment]:
    """List the files with that ending, the least recently written first."""
    found = []
    with suppress(FileNotFoundError), os.scandir(directory / FOLDER) as entries:
        for entry in entries:
            if entry.name.endswith(ending):
                with suppress(OSError):  # Another process may just have pruned it.
                    status = entry.stat()
                    found.append(Segment(status.st_mtime_ns, entry.path, status.st_size))
    return sorted(found)


def json_line(record: msgspec.Struct) -> bytes:
    # The break comes first, so that a line which was cut short cannot spoil the next.
    return b"\n" + msgspec.json.encode(record)


def read_json_lines(path: str, decoder: msgspec.json.Decoder[T]) -> Iterator[T]:
    """Yield a file's records, skipping damaged lines. A file that cannot be read has none."""
    with suppress(OSError), open(path, "rb", buffering=0) as file:
        for line in file.read().split(b"\n")[1:]:
            with suppress(msgspec.DecodeError, UnicodeDecodeError):
                yield decoder.decode(line)
