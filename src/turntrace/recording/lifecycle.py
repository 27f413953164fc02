"""The end of the process, and its forks."""

import atexit
import functools
import os
import sys
import threading

from turntrace.pipeline.worker import worker
from turntrace.recording import origin, restrictions, runtime, spans
from turntrace.recording.activation import current
from turntrace.records import Generation, ids
from turntrace.util import state
from turntrace.util.diagnostics import guard

# Left of a time limit for the thread that waits on it to wake and leave.
_MARGIN = 0.15


@functools.cache
def watch() -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(
            before=runtime.pause, after_in_parent=runtime.resume, after_in_child=_reset_in_child
        )


@functools.cache
def watch_before_the_app() -> None:
    """For the `app` destination and `exporters=`, which the app's own exit hooks shut down."""
    atexit.register(shut_down)


def shut_down(timeout: float | None = None, killed: bool = False) -> None:
    """End the spans that are still open, and deliver everything within the time limit."""
    if not (worker.used or runtime.open_spans):
        return
    with guard("shutting down"):
        if isinstance(getattr(sys, "last_value", None), KeyboardInterrupt) and not hasattr(sys, "ps1"):
            for span in worker.interrupted():
                span.outcome, span.terminated_by = "incomplete", "shutdown"
        for span in reversed(list(runtime.open_spans)):
            if isinstance(span, Generation) and span.idle and not killed:
                spans.abandon(span)
            else:
                span.outcome, span.terminated_by = "incomplete", "shutdown"
                spans.end(span)
        worker.flush(timeout, exiting=True)


def shut_down_within(limit: float) -> None:
    """On a thread of its own, as the caller may have been interrupted while it held one of our locks."""
    if worker.used or runtime.open_spans:
        with guard("shutting down"):
            arguments = (limit - 2 * _MARGIN, True)
            thread = threading.Thread(target=shut_down, args=arguments, name="turntrace-exit", daemon=True)
            try:
                thread.start()
            except RuntimeError:  # Python 3.12 starts none once the main thread has ended.
                shut_down(*arguments)
            else:
                thread.join(limit - _MARGIN)


def _reset_in_child() -> None:
    with guard("resetting after a fork"):
        ids.seed()
        runtime.reset_in_child()
        worker.reset_in_child(state.pipeline)
        restrictions.impose(restrictions.as_environment())
        # The parent ends the spans that were open. This process can only add to their trace.
        if (span := current()) is not None:
            origin.join_process(origin.carrier_of(span))
