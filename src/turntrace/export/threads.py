"""Daemon threads for sending, and the senders that every `instrument()` call of a process shares.

A few threads are started ahead of need, since Python 3.12 starts none once the process is exiting.
"""

import os
import queue
import signal
import threading
from collections.abc import Callable, Hashable
from types import BuiltinFunctionType
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from turntrace.diagnostics import guard
from turntrace.settings.model import Settings

T = TypeVar("T")
_THREADS = {"langfuse": 2, "otlp": 1, "telemetry-dev": 1, "exporter": 1}
_APP_SIGNALS = ("PIPE", "TERM", "INT", "HUP", "QUIT", "USR1", "USR2", "ALRM", "CHLD", "WINCH")


class Pool:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        # Not a SimpleQueue: waiting on one stops every greenlet, if gevent patches threading later.
        self._jobs: queue.Queue[Callable[[], None]] = queue.Queue()
        self._lock = threading.RLock()
        self._idle = self._reserve = 0
        self.retire_senders()

    def retire_senders(self) -> None:
        """The senders built so far stop, and leave their files in the spool."""
        self.era = object()
        self._shared: WeakValueDictionary[Hashable, Any] = WeakValueDictionary()

    def reserve(self, count: int) -> None:
        """Keep `count` threads, even when there is nothing to send."""
        with self._lock:
            while self._reserve < count and self._add_thread():
                self._reserve += 1

    def start(self, job: Callable[[], None]) -> bool:
        """Run `job` at once on another thread. False if there is none to be had."""
        with self._lock:
            if not self._idle and not self._add_thread():
                return False
            self._idle -= 1
            self._jobs.put(job)
            return True

    def shared(self, key: Hashable, build: Callable[[], T]) -> T:
        """The object built for `key`, for as long as anything uses it."""
        with self._lock:
            found: T | None = self._shared.get(key)
            if found is None:
                found = self._shared[key] = build()
            return found

    def _add_thread(self) -> bool:
        try:
            threading.Thread(target=self._serve, name="turntrace-sender", daemon=True).start()
        except RuntimeError:
            return False
        self._idle += 1
        return True

    def _serve(self) -> None:
        leave_signals_to_the_app()
        jobs = self._jobs
        while True:
            with guard("sending"):
                jobs.get()()
            with self._lock:
                # Under gevent a thread outlives a fork, and then belongs to the parent's pool.
                if jobs is not self._jobs or self._idle >= self._reserve:
                    return
                self._idle += 1


def threads_are_real() -> bool:
    """False once gevent or eventlet has made them greenlets."""
    return isinstance(threading.get_ident, BuiltinFunctionType)


def leave_signals_to_the_app() -> None:
    """Called by each lasting thread of ours, which would otherwise take a signal that the app has blocked.

    And in an app that has SIGPIPE's default, a backend that hangs up would kill it.
    """
    if threads_are_real() and hasattr(signal, "pthread_sigmask"):
        signal.pthread_sigmask(signal.SIG_BLOCK, [getattr(signal, f"SIG{name}") for name in _APP_SIGNALS])


def threads_for(settings: Settings) -> int:
    return sum(_THREADS.get(destination.kind, 0) for destination in settings.destinations)


pool = Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=pool.reset)
