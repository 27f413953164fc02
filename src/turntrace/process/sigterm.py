"""SIGTERM, where the app has left the default: deliver briefly, then do as the default would.

Python runs a handler only on the main thread, between bytecodes: late while that thread is in native code,
and never if the signal comes just as it begins to wait on a lock. So the system keeps its default action
until there is something to deliver, and from then on a thread stands in for a handler that is late.
"""

import os
import signal
import sys
import threading
import time
from importlib import import_module
from signal import SIGTERM
from types import FrameType
from typing import Any

from turntrace.destinations.delivery.threads import threads_are_real
from turntrace.pipeline.worker import worker
from turntrace.process.wakeups import Wakeups
from turntrace.recording import lifecycle, runtime
from turntrace.recording.spans import switched_on
from turntrace.util import state
from turntrace.util.diagnostics import suppress

LONGEST_WAIT = 2.0
_LATE = 0.1

# What `signal` is built on, as it was before `exits` wrapped it.
_signal = import_module("_signal")
_get, _set, _DEFAULT = _signal.getsignal, _signal.signal, _signal.SIG_DFL
_forking = threading.local()
_native: Any = None
_catcher: int | None = None  # The C function through which Python hears of a signal.
_wakeups = Wakeups()


def install() -> None:
    """Tell Python of the handler, which only the main thread may do, but keep the default action."""
    global _native, _catcher
    if os.name != "posix" or not (state.started and switched_on("exit")) or _get(SIGTERM) != _DEFAULT:
        return
    # Not every Python has ctypes and its own symbols.
    with suppress(ImportError, AttributeError, ValueError):
        _native = import_module("turntrace.process.native_signals")
        if _native.get_handler(SIGTERM) is None:
            _set(SIGTERM, _handle)
            _catcher = _native.set_handler(SIGTERM, None)
    _listen()


def remove() -> None:
    _disarm()
    _wakeups.give_up()
    if _get(SIGTERM) is _handle:
        with suppress(ValueError):
            _set(SIGTERM, _DEFAULT)


def hidden(function: Any, _: None, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """An app that finds a handler passes the signal to it, where it would have ended itself."""
    found = function(*args, **kwargs)
    return _DEFAULT if found is _handle else found


def replaced(set_handler: Any, _: None, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Having drained, a server such as uvicorn puts the default back and raises the signal again."""
    found = hidden(set_handler, None, args, kwargs)
    if args[0] == SIGTERM:
        _wakeups.give_up()
        install()
    return found


def lent(set_wakeup_fd: Any, _: None, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """There is one wake-up file, and the app's event loop comes first."""
    found = set_wakeup_fd(*args, **kwargs)
    if args[0] == -1:
        _listen()
    return -1 if found in _wakeups.ends else found


def close_unless_ours(close: Any, _: None, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    """Keep the wake-up pipe open: Python would go on writing to its number, whichever file has it next."""
    if not (args and _wakeups.owns(args[0])):
        close(*args, **kwargs)


def close_around_ours(close_range: Any, _: None, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    """Close a range but for the wake-up pipe, at a moment when the worker has no file open."""
    low, high = args
    with worker.turn(LONGEST_WAIT):
        for end in sorted(filter(_wakeups.owns, _wakeups.ends)):
            if low <= end < high:
                close_range(low, end)
                low = end + 1
        close_range(low, high)


def _listen() -> None:
    if _get(SIGTERM) is _handle:
        _wakeups.take()
        if worker.used or runtime.open_spans:
            _arm()


def _arm() -> None:
    if not (state.started and switched_on("exit")):
        remove()
    elif _get(SIGTERM) is _handle and _native.get_handler(SIGTERM) in (None, _catcher):
        if threads_are_real() and os.getpid() != 1:
            _wakeups.hear(_stand_in)
        _native.set_handler(SIGTERM, _catcher)


def _disarm() -> None:
    if _get(SIGTERM) is _handle and _native.get_handler(SIGTERM) == _catcher:
        _native.set_handler(SIGTERM, None)


def _stand_in(numbers: bytes) -> None:
    if SIGTERM in numbers and _get(SIGTERM) is _handle:
        time.sleep(_LATE)
        if _get(SIGTERM) is _handle:
            _deliver_and_die()


def _handle(number: int, frame: FrameType | None) -> None:
    # The process lives on if another handler passed the signal down, or if it is a container's first,
    # for which the default is to ignore it.
    if _get(SIGTERM) is not _handle or os.getpid() == 1:
        worker.wake()
        return
    _set(SIGTERM, _DEFAULT)
    monkey = sys.modules.get("gevent.monkey")
    if monkey is not None and monkey.is_module_patched("threading"):
        # This may be gevent's hub, which must not wait.
        gevent = sys.modules["gevent"]
        gevent.get_hub().loop.run_callback_threadsafe(gevent.spawn, _deliver_and_die)
    elif worker.after_this_turn(_deliver_and_die):
        with suppress(RuntimeError):
            threading.Timer(LONGEST_WAIT - _LATE, _die).start()
    else:
        _deliver_and_die()


def _deliver_and_die() -> None:
    try:
        lifecycle.shut_down_within(LONGEST_WAIT)
    finally:
        _die()


def _die() -> None:
    _native.set_handler(SIGTERM, None)
    os.kill(os.getpid(), SIGTERM)


def _hold() -> None:
    """Python forgets a handled signal that reaches a child in its first moments, and tells the parent."""
    ours = _get(SIGTERM) is _handle
    _forking.held = ours and SIGTERM not in signal.pthread_sigmask(signal.SIG_BLOCK, [SIGTERM])


def _release() -> None:
    if getattr(_forking, "held", False):
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [SIGTERM])


def _reset_in_child() -> None:
    _disarm()
    _wakeups.close()
    _release()
    _listen()


worker.starting = _arm
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_hold, after_in_parent=_release, after_in_child=_reset_in_child)
