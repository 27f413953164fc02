"""SIGTERM, where the app has left the default: deliver briefly, then do as the default would.

Python runs a handler only on the main thread, between bytecodes: late while that thread is in native code,
and never if the signal comes just as it begins to wait on a lock. So the system keeps its default action
until there is something to deliver, and from then on a thread stands in for a handler that is late.

The handler is set when the main thread first imports an SDK or an HTTP client, and the app still sees
`SIG_DFL`. If the app's own handler puts the default back and raises the signal again, as uvicorn's does,
spans are delivered first. The kernel ignores the default action for PID 1, so there finished spans are sent,
open ones stay open, and the process lives on.
"""

import os
import signal
import sys
import threading
import time
from importlib import import_module
from signal import SIGTERM
from types import FrameType

from turntrace.pipeline.worker import worker
from turntrace.process.wakeups import Wakeups
from turntrace.recording import lifecycle
from turntrace.recording.spans import switched_on
from turntrace.util import forks, threads
from turntrace.util.diagnostics import suppress
from turntrace.util.runtime import runtime

MAX_WAIT_SECONDS = 2.0
_LATE_SECONDS = 0.1

# What `signal` is built on, as it was before `exits` wrapped it.
_signal = import_module("_signal")
_get, _set, DEFAULT = _signal.getsignal, _signal.signal, _signal.SIG_DFL


class SigtermHandler:
    """Installed, Python knows of it but the system does not. Armed, it gets the signal."""

    def __init__(self) -> None:
        self.wakeups = Wakeups()
        self._forking = threading.local()
        self._catcher: int | None = None  # The C function through which Python hears of a signal.

    def install(self) -> None:
        """Tell Python of the handler, which only the main thread may do, but keep the default action."""
        if os.name != "posix" or not (runtime.started and switched_on("exit")) or _get(SIGTERM) != DEFAULT:
            return
        # Not every Python has ctypes and its own symbols.
        with suppress(ImportError, AttributeError, ValueError):
            from turntrace.process import native_signals

            self._get_native, self._set_native = native_signals.get_handler, native_signals.set_handler
            if self._get_native(SIGTERM) is None:
                _set(SIGTERM, self)
                self._catcher = self._set_native(SIGTERM, None)
        self.listen()

    def remove(self) -> None:
        self._disarm()
        self.wakeups.give_up()
        if _get(SIGTERM) is self:
            with suppress(ValueError):
                _set(SIGTERM, DEFAULT)

    def listen(self) -> None:
        """Take the wake-up file if it is free, and arm the handler if there is something to deliver."""
        if _get(SIGTERM) is self:
            self.wakeups.take()
            if runtime.needs_exit_flush:
                self.arm()

    def arm(self) -> None:
        if not (runtime.started and switched_on("exit")):
            self.remove()
        elif _get(SIGTERM) is self and self._get_native(SIGTERM) in (None, self._catcher):
            if threads.threads_are_real() and os.getpid() != 1:
                self.wakeups.hear(self._stand_in)
            self._set_native(SIGTERM, self._catcher)

    def _disarm(self) -> None:
        if _get(SIGTERM) is self and self._get_native(SIGTERM) == self._catcher:
            self._set_native(SIGTERM, None)

    def _stand_in(self, numbers: bytes) -> None:
        if SIGTERM in numbers and _get(SIGTERM) is self:
            time.sleep(_LATE_SECONDS)
            if _get(SIGTERM) is self:
                self._deliver_and_die()

    def __call__(self, number: int, frame: FrameType | None) -> None:
        # The process lives on if another handler passed the signal down, or if it is a container's first,
        # for which the default is to ignore it.
        if _get(SIGTERM) is not self or os.getpid() == 1:
            worker.wake()
            return
        _set(SIGTERM, DEFAULT)
        monkey = sys.modules.get("gevent.monkey")
        if monkey is not None and monkey.is_module_patched("threading"):
            # This may be gevent's hub, which must not wait.
            gevent = sys.modules["gevent"]
            gevent.get_hub().loop.run_callback_threadsafe(gevent.spawn, self._deliver_and_die)
        elif worker.after_this_turn(self._deliver_and_die):
            threads.start_thread(lambda: self._die(after=MAX_WAIT_SECONDS - _LATE_SECONDS), "turntrace-exit")
        else:
            self._deliver_and_die()

    def _deliver_and_die(self) -> None:
        try:
            lifecycle.shut_down_within(MAX_WAIT_SECONDS)
        finally:
            self._die()

    def _die(self, after: float = 0) -> None:
        if after:
            time.sleep(after)
        self._set_native(SIGTERM, None)
        os.kill(os.getpid(), SIGTERM)

    def block(self) -> None:
        """Hold SIGTERM back over a fork: Python forgets one that reaches a child in its first moments."""
        ours = _get(SIGTERM) is self
        self._forking.blocked = ours and SIGTERM not in signal.pthread_sigmask(signal.SIG_BLOCK, [SIGTERM])

    def unblock(self) -> None:
        if getattr(self._forking, "blocked", False):
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [SIGTERM])

    def reset_in_child(self) -> None:
        self._disarm()
        self.wakeups.close()
        self.unblock()
        self.listen()


handler = SigtermHandler()
forks.register(
    forks.Step.SIGNALS,
    before=handler.block,
    after_in_parent=handler.unblock,
    after_in_child=handler.reset_in_child,
)
