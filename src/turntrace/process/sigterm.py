"""SIGTERM, where the app has left the default: deliver briefly, then do as the default would."""

import os
import signal
import sys
import threading
from contextlib import suppress
from importlib import import_module
from types import FrameType
from typing import Any

from turntrace import state
from turntrace.pipeline.worker import worker
from turntrace.tracing import lifecycle, runtime
from turntrace.tracing.spans import switched_on

LONGEST_WAIT = 2.0

# What `signal` is built on, as it was before `exits` wrapped it.
_native = import_module("_signal")
_get, _set, _DEFAULT = _native.getsignal, _native.signal, _native.SIG_DFL
_forking = threading.local()


def install() -> None:
    if not (state.started and switched_on("exit")):
        remove()
    elif _get(_native.SIGTERM) == _DEFAULT:
        with suppress(ValueError):  # Only the main thread may set a handler.
            _set(_native.SIGTERM, _handle)


def remove() -> None:
    if _get(_native.SIGTERM) is _handle:
        with suppress(ValueError):
            _set(_native.SIGTERM, _DEFAULT)


def hidden(function: Any, _: None, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """An app that finds a handler passes the signal to it, where it would have ended itself."""
    found = function(*args, **kwargs)
    return _DEFAULT if found is _handle else found


def replaced(set_handler: Any, _: None, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Having drained, a server such as uvicorn puts the default back and raises the signal again."""
    found = hidden(set_handler, None, args, kwargs)
    if args[0] == _native.SIGTERM and (worker.used or runtime.open_spans):
        install()
    return found


def _handle(number: int, frame: FrameType | None) -> None:
    # The process lives on if another handler passed the signal down, or if it is a container's first,
    # for which the default is to ignore it.
    if _get(_native.SIGTERM) is not _handle or os.getpid() == 1:
        worker.wake()
        return
    _set(_native.SIGTERM, _DEFAULT)
    monkey = sys.modules.get("gevent.monkey")
    if monkey is not None and monkey.is_module_patched("threading"):
        # This may be gevent's hub, which must not wait.
        gevent = sys.modules["gevent"]
        gevent.get_hub().loop.run_callback_threadsafe(gevent.spawn, _deliver_and_die)
    elif worker.after_this_turn(_deliver_and_die):
        with suppress(RuntimeError):
            threading.Timer(LONGEST_WAIT - 0.1, os.kill, (os.getpid(), number)).start()
    else:
        _deliver_and_die()


def _deliver_and_die() -> None:
    try:
        lifecycle.shut_down_within(LONGEST_WAIT)
    finally:
        _set(_native.SIGTERM, _DEFAULT)
        os.kill(os.getpid(), signal.SIGTERM)


def _hold() -> None:
    """Python forgets a handled signal that reaches a child in its first moments."""
    ours = _get(_native.SIGTERM) is _handle
    _forking.held = ours and signal.SIGTERM not in signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])


def _release() -> None:
    if getattr(_forking, "held", False):
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])


def _reset_in_child() -> None:
    """A handler cannot stop native code, so a child has none until it has something to deliver."""
    remove()
    _release()


worker.starting = install
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_hold, after_in_parent=_release, after_in_child=_reset_in_child)
