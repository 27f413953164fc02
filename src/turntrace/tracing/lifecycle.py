"""The end of the process, and its forks."""

import atexit
import functools
import os

from turntrace import state
from turntrace.diagnostics import guard
from turntrace.pipeline.worker import worker
from turntrace.records import Generation
from turntrace.tracing import origin, runtime, spans


@functools.cache
def watch() -> None:
    atexit.register(shut_down)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(
            before=worker.pause, after_in_parent=worker.resume, after_in_child=_reset_in_child
        )


def shut_down(timeout: float | None = None) -> None:
    """End the spans that are still open, and deliver everything within the time limit."""
    with guard("shutting down"):
        for span in reversed(list(runtime.open_spans)):
            if isinstance(span, Generation) and span.idle:
                spans.abandon(span)
            else:
                span.outcome, span.terminated_by = "incomplete", "shutdown"
                spans.end(span)
        worker.flush(timeout, exiting=True)


def _reset_in_child() -> None:
    with guard("resetting after a fork"):
        origin.ids.seed()
        runtime.reset_in_child()
        worker.reset_in_child(state.pipeline)
