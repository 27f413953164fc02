"""Writes files and folders that only their owner can read. Each function may raise `OSError`."""

import io
import os
from pathlib import Path

from turntrace.util.diagnostics import suppress


def make_folder(folder: Path) -> None:
    """Create `folder`, and any above it that is missing."""
    for each in reversed([each for each in (folder, *folder.parents) if not each.is_dir()]):
        each.mkdir(0o700, exist_ok=True)


def write(path: str | Path, data: bytes) -> None:
    """Replace a file all at once, so that no reader sees half of it."""
    temporary = os.path.join(os.path.dirname(path), f"new-{os.urandom(8).hex()}.tmp")
    try:
        with io.FileIO(temporary, "x", opener=_open) as file:
            while data:
                data = data[file.write(data) :]
        os.replace(temporary, path)
    except BaseException:
        with suppress(OSError):
            os.unlink(temporary)
        raise


def append(path: str | Path, data: bytes) -> int:
    """Add `data` to a file, and return the offset at which it starts."""
    with open(path, "ab", opener=_open) as file:
        offset = file.tell()
        file.write(data)
    return offset


def _open(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
