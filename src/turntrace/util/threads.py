"""The one place that starts threads, with their locks, and the pool on which spans are sent.

A few threads are started ahead of need, since Python 3.12 starts none once the process is exiting.
Under gevent or eventlet they are greenlets. If the app patches only after our first thread has started,
we keep to the system's threads and locks, as a greenlet's lock cannot wake another thread.
"""

import signal
import threading
import time
from collections.abc import Callable
from importlib.machinery import BuiltinImporter
from importlib.util import module_from_spec
from types import BuiltinFunctionType
from typing import Any

from turntrace.util import forks
from turntrace.util.clock import now_ns
from turntrace.util.diagnostics import guard
from turntrace.util.interruptions import ON_OUR_THREAD
from turntrace.util.runtime import runtime

_APP_SIGNALS = ("PIPE", "TERM", "INT", "HUP", "QUIT", "USR1", "USR2", "ALRM", "CHLD", "WINCH")
_POLL_SECONDS = 0.01

# A copy of `_thread` that nobody patches. Its RLock is a class of its own, which eventlet does not replace.
_system: Any = module_from_spec(BuiltinImporter.find_spec("_thread"))  # type: ignore[arg-type]
BuiltinImporter.exec_module(_system)
_has_system_threads = False
# Held around an import on a sender's thread, which no fork pauses. A child would hang on a half-made module.
importing = _system.RLock()


def uses_system_threads() -> bool:
    return _has_system_threads or threads_are_real()


def _patched_late() -> bool:
    return _has_system_threads and not threads_are_real()


def new_lock() -> threading.Lock:
    return _system.allocate_lock() if _has_system_threads else threading.Lock()


def new_rlock() -> "threading.RLock":
    return _system.RLock() if uses_system_threads() else threading.RLock()


class StartedThread:
    def __init__(self, target: Callable[[], object], daemon: bool) -> None:
        self._target, self._daemon, self._running = target, daemon, new_lock()
        self._running.acquire()

    def run(self) -> None:
        ON_OUR_THREAD.set(True)
        try:
            if self._daemon:  # After a late patch, any other is a greenlet on the app's thread.
                _leave_signals_to_the_app()
            self._target()
        finally:
            self._running.release()

    def join(self, timeout: float) -> bool:
        """Wait for the thread, once. Return whether it has ended."""
        return acquire(self._running, max(timeout, 0))


def start_thread(target: Callable[[], object], name: str, daemon: bool = True) -> StartedThread | None:
    """Run `target` on a new thread. Return None if Python will start none, as 3.12 does at exit."""
    global _has_system_threads
    _has_system_threads = uses_system_threads()
    thread = StartedThread(target, daemon)
    try:
        if daemon and _patched_late():
            _system.start_new_thread(thread.run, ())
        else:
            threading.Thread(target=thread.run, name=name, daemon=daemon).start()
    except RuntimeError:
        return None
    return thread


def acquire(lock: threading.Lock, timeout: float) -> bool:
    """Wait for a lock from `new_lock`, while the app's other greenlets keep running."""
    if timeout < 0 or not _patched_late():
        return lock.acquire(timeout=timeout)
    deadline = now_ns() + timeout * 1e9
    while not (acquired := lock.acquire(False)) and now_ns() < deadline:
        time.sleep(_POLL_SECONDS)
    return acquired


class Condition(threading.Condition):
    """A condition that still works after a late patch."""

    def __init__(self) -> None:
        super().__init__(new_rlock())

    def wait(self: Any, timeout: float | None = None) -> bool:
        waiter = new_lock()
        waiter.acquire()
        self._waiters.append(waiter)
        held = self._release_save()
        try:
            return acquire(waiter, -1 if timeout is None else max(timeout, 0))
        finally:
            self._acquire_restore(held)
            if waiter in self._waiters:
                self._waiters.remove(waiter)


class _PoolThread:
    def __init__(self) -> None:
        self.jobs: list[Callable[[], None]] = []
        self.wake = new_lock()
        self.wake.acquire()


class Pool:
    """It needs no lock: at worst, a race keeps one thread more than was asked for."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._idle: list[_PoolThread] = []
        self._reserve = 0

    def reserve(self, count: int) -> None:
        """Keep `count` threads, even when there is nothing to send."""
        while self._reserve < count and (thread := self._new_thread()):
            self._idle.append(thread)
            self._reserve += 1

    @property
    def has_threads(self) -> bool:
        return self._reserve > 0

    def start(self, job: Callable[[], None]) -> bool:
        """Run `job` at once on another thread. False if there is none to be had."""
        try:
            thread: _PoolThread | None = self._idle.pop()  # Its memory is the most likely to be cached.
        except IndexError:
            thread = self._new_thread()
        if thread is not None:
            thread.jobs.append(job)
            thread.wake.release()
        return thread is not None

    def _new_thread(self) -> _PoolThread | None:
        thread, idle = _PoolThread(), self._idle
        return thread if start_thread(lambda: self._serve(thread, idle), "turntrace-sender") else None

    def _serve(self, thread: _PoolThread, idle: list[_PoolThread]) -> None:
        while thread.wake.acquire():
            with guard("sending"):
                thread.jobs.pop()()  # An idle thread must not keep a sender alive.
            # Under gevent a thread outlives a fork, and then belongs to the parent's pool.
            if idle is not self._idle or len(idle) >= self._reserve:
                return
            idle.append(thread)


def threads_are_real() -> bool:
    """Return False once gevent or eventlet has made them greenlets."""
    return isinstance(threading.get_ident, BuiltinFunctionType)


def _leave_signals_to_the_app() -> None:
    """Block signals on this thread, which would otherwise take one that the app has blocked.

    And in an app that has SIGPIPE's default, a backend that hangs up would kill it.
    """
    if uses_system_threads() and hasattr(signal, "pthread_sigmask"):
        signal.pthread_sigmask(signal.SIG_BLOCK, [getattr(signal, f"SIG{name}") for name in _APP_SIGNALS])


def _reset_in_child() -> None:
    global _has_system_threads
    _has_system_threads = False
    importing._at_fork_reinit()
    pool.reset()
    runtime.retire_senders()


pool = Pool()
forks.register(forks.Step.THREADS, after_in_child=_reset_in_child)
forks.register(forks.Step.OWN_IMPORTS, before=importing.acquire, after_in_parent=importing.release)
