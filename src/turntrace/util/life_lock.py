"""A file lock that lasts as long as its process, so that any other process can prove that one's death."""

import ctypes
import errno
import mmap
import os
import sys
from functools import cache

from turntrace.util import forks, private_files
from turntrace.util.diagnostics import suppress

if sys.platform != "win32":
    import fcntl

_held: "set[LifeLock]" = set()


class LifeLock:
    """Creates a locked file, or raises `OSError`. The lock ends at `exec`, and no forked child keeps it.

    A daemon closes descriptors that it did not open, which would look like death. So where a memory
    mapping keeps a lock alive, as on Linux, no descriptor is kept at all.
    """

    def __init__(self, path: str) -> None:
        self.path = path
        self._address: int | None = None
        self._descriptor: int | None = None
        unnamed = f"{path}.tmp"  # Nobody may find it before it is locked.
        descriptor = os.open(unnamed, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
        try:
            try:
                _lock(descriptor, exclusive=True)
                self._status = os.fstat(descriptor)
                self._address = _map(descriptor)
            finally:
                os.close(descriptor)
            if is_released(unnamed):
                self._descriptor = os.open(unnamed, os.O_RDWR)
                _lock(self._descriptor, exclusive=True)
            os.replace(unnamed, path)
        except OSError:
            self._let_go()
            os.unlink(unnamed)
            raise
        _held.add(self)

    def remove(self) -> None:
        private_files.remove(self.path)
        self._let_go()

    def _let_go(self) -> None:
        _held.discard(self)
        if self._address is not None:
            _libc().munmap(self._address, 1)
        with suppress(OSError):
            # The app may have closed it, and have been given the same number for a file of its own.
            if self._descriptor is not None and os.path.samestat(os.fstat(self._descriptor), self._status):
                os.close(self._descriptor)
        self._address = self._descriptor = None


def is_released(path: str) -> bool:
    """Return whether the file exists and is proved to be unlocked."""
    with suppress(OSError), open(path, "rb", buffering=0) as file:
        _lock(file.fileno(), exclusive=False)
        return True
    return False


def _lock(descriptor: int, exclusive: bool) -> None:
    if sys.platform == "win32":
        raise OSError(errno.ENOLCK, "no flock")
    fcntl.flock(descriptor, (fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH) | fcntl.LOCK_NB)


def _map(descriptor: int) -> int | None:
    """Map a file and return the address. Python's own `mmap` would keep a descriptor."""
    address: int = _libc().mmap(None, 1, mmap.PROT_READ, mmap.MAP_SHARED, descriptor, 0)
    return None if address == ctypes.c_void_p(-1).value else address


@cache
def _libc() -> ctypes.CDLL:
    libc = ctypes.CDLL(None)
    libc.mmap.restype = ctypes.c_void_p
    libc.mmap.argtypes = (ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long)
    libc.munmap.argtypes = (ctypes.c_void_p, ctypes.c_size_t)
    return libc


def _let_go_in_child() -> None:
    for lock in list(_held):
        lock._let_go()


forks.register(forks.Step.CACHES, after_in_child=_let_go_in_child)
