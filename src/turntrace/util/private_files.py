"""Writes files and folders that only their owner can read. Each function may raise `OSError`."""

import os
from pathlib import Path

from turntrace.util.diagnostics import suppress

_CREATE = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)


def make_folder(folder: Path) -> None:
    """Create `folder`, and any above it that is missing."""
    for each in reversed([each for each in (folder, *folder.parents) if not each.is_dir()]):
        each.mkdir(0o700, exist_ok=True)


def write(path: str | Path, data: bytes) -> None:
    """Replace a file all at once, so that no reader sees half of it."""
    temporary = os.path.join(os.path.dirname(path), f"new-{os.urandom(8).hex()}.tmp")
    create(temporary, data)
    try:
        os.replace(temporary, path)
    except BaseException:
        _remove(temporary)
        raise


def create(path: str, data: bytes) -> None:
    """Write a new file, which nobody may read yet. If that fails, none is left."""
    descriptor = os.open(path, _CREATE, 0o600)
    try:
        try:
            while data:
                data = data[os.write(descriptor, data) :]
        finally:
            os.close(descriptor)
    except BaseException:
        _remove(path)
        raise


def append(path: str | Path, data: bytes) -> int:
    """Add `data` to a file, and return the offset at which it starts."""
    with open(path, "ab", opener=_open) as file:
        offset = file.tell()
        file.write(data)
    return offset


def _remove(path: str) -> None:
    with suppress(OSError):
        os.unlink(path)


def _open(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
