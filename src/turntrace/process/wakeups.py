"""Hearing of signals off the main thread, through the file that Python writes their numbers to.

A daemon may close every descriptor, so `os.close` and `os.closerange` are made to leave our pipe open.
Our threads block the usual signals, so that one which the app has blocked waits for the app. A process that a
`redact` function or an exporter starts inherits that mask.
"""

import os
from collections.abc import Callable
from functools import partial
from importlib import import_module

from turntrace.util.diagnostics import suppress
from turntrace.util.threads import start_thread

# As it was before `exits` wrapped it. Only the main thread may call it.
_set_wakeup_fd = import_module("_signal").set_wakeup_fd
# A daemon closes every file, and then uses the low numbers again.
MIN_FILE_NUMBER = 200


class Wakeups:
    def __init__(self) -> None:
        self.ends: tuple[int, ...] = ()
        self._made: dict[int, os.stat_result] = {}
        self._heard = False

    def take(self) -> None:
        """Become the wake-up file, unless the app has one."""
        with suppress(OSError, ValueError, ImportError):
            if not self._is_open():
                self._open()
            _restore(_set_wakeup_fd(self.ends[1], warn_on_full_buffer=False), unless=self.ends)

    def give_up(self) -> None:
        if self.ends:
            with suppress(OSError, ValueError):
                _restore(_set_wakeup_fd(-1), unless=self.ends)

    def hear(self, act: Callable[[bytes], None]) -> None:
        """Have a thread call `act` with the numbers of the signals that arrive."""
        if not self._is_open():
            self.take()
        if not self._heard and self._is_open():
            self._heard = True
            start_thread(partial(_read, self.ends[0], act), "turntrace-signals")

    def close(self) -> None:
        """Close the pipe, as a forked child must: its parent would hear the child's signals."""
        self.give_up()
        ours, self.ends = list(filter(self.owns, self.ends)), ()
        for end in ours:
            with suppress(OSError):
                os.close(end)

    def owns(self, number: int) -> bool:
        """Return whether `number` is an end of our pipe, and has not become another file since."""
        if number in self.ends:
            with suppress(OSError):
                return os.path.samestat(os.fstat(number), self._made[number])
        return False

    def _open(self) -> None:
        import fcntl

        self.close()
        low = os.pipe()
        try:
            self.ends = tuple(fcntl.fcntl(end, fcntl.F_DUPFD_CLOEXEC, MIN_FILE_NUMBER) for end in low)
        finally:
            for end in low:
                os.close(end)
        os.set_blocking(self.ends[1], False)
        self._made, self._heard = {end: os.fstat(end) for end in self.ends}, False

    def _is_open(self) -> bool:
        return bool(self.ends) and all(map(self.owns, self.ends))


def _restore(earlier: int, unless: tuple[int, ...]) -> None:
    if earlier not in (-1, *unless):
        _set_wakeup_fd(earlier, warn_on_full_buffer=False)


def _read(end: int, act: Callable[[bytes], None]) -> None:
    with suppress(OSError):
        while numbers := os.read(end, 4096):
            act(numbers)
