"""Writes files and folders that only their owner can read. Each function may raise `OSError`."""

import os
from functools import partial
from pathlib import Path

from turntrace.util.diagnostics import raise_if_interruption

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
        remove(temporary)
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
        remove(path)
        raise


def append(path: str | Path, data: bytes) -> int:
    """Add `data` to a file, and return the offset at which it starts."""
    with open(path, "ab", opener=partial(os.open, mode=0o600)) as file:
        offset = file.tell()
        file.write(data)
    return offset


def remove(path: str) -> bool:
    """Delete a file. Return False, and do not raise, if that fails, as when another process was first."""
    try:
        os.unlink(path)
    except OSError as error:
        raise_if_interruption(error)
        return False
    return True
