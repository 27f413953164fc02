"""The part of a disk that the spool and the store leave to the app: its last tenth, up to 1 GB."""

import errno
import shutil
from pathlib import Path

MAX_RESERVE_BYTES = 1 << 30
_SLACK_BYTES = 32 << 10  # For whole blocks, folders and notes.


def shortfall(folder: Path, size: int) -> int:
    """Return the bytes that must be freed before `size` more may be written in `folder`."""
    try:
        total, _, free = shutil.disk_usage(folder)
    except OSError:  # It is yet to be made.
        return shortfall(folder.parent, size) if folder != folder.parent else 0
    # Some network file systems give no size.
    return max(0, min(total // 10, MAX_RESERVE_BYTES) + size + _SLACK_BYTES - free) if total else 0


def require_room(folder: Path, size: int) -> None:
    if shortfall(folder, size):
        raise OSError(errno.ENOSPC, "the disk is nearly full")
