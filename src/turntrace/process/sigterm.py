"""SIGTERM, where the app has left the default: deliver briefly, then do as the default would."""

import os
import signal
import sys
from contextlib import suppress
from types import FrameType

from turntrace.pipeline.worker import worker
from turntrace.tracing import lifecycle

LONGEST_WAIT = 2.0
installed = False


def install() -> None:
    global installed
    # Only the main thread may set a handler.
    with suppress(ValueError):
        if signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
            signal.signal(signal.SIGTERM, _handle)
            installed = True


def remove() -> None:
    global installed
    with suppress(ValueError):
        if signal.getsignal(signal.SIGTERM) is _handle:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            installed = False


def _handle(number: int, frame: FrameType | None) -> None:
    # The process lives on if the app's own handler passed the signal down, or if it is a container's
    # first, for which the default is to ignore it.
    if signal.getsignal(signal.SIGTERM) is not _handle or os.getpid() == 1:
        worker.wake()
        return
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    monkey = sys.modules.get("gevent.monkey")
    if monkey is not None and monkey.is_module_patched("threading"):
        # This may be gevent's hub, which must not wait.
        gevent = sys.modules["gevent"]
        gevent.get_hub().loop.run_callback_threadsafe(gevent.spawn, _deliver_and_die)
    else:
        _deliver_and_die()


def _deliver_and_die() -> None:
    try:
        lifecycle.shut_down_within(LONGEST_WAIT)
    finally:
        os.kill(os.getpid(), signal.SIGTERM)
