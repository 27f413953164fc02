"""The life of a traced process: its first traced call, its forks and its end."""

import atexit
import functools
import sys
import threading

from turntrace.model.finished import FlushReason
from turntrace.pipeline.pipeline import Pipeline
from turntrace.pipeline.worker import worker
from turntrace.recording import ending, origin, restrictions
from turntrace.recording.activation import UNIT, current
from turntrace.records import Generation, ids
from turntrace.util import forks, threads
from turntrace.util.diagnostics import guard
from turntrace.util.runtime import runtime

MAX_FORK_WAIT_SECONDS = 10.0
_MARGIN_SECONDS = 0.15  # Left of a time limit, for the thread that waits on it to wake and return.

_building = threading.RLock()
_held_for_forks: "list[list[threading.RLock]]" = []


def pipeline() -> Pipeline:
    """Return the pipeline in force. The first call reads the settings and builds it."""
    if (found := runtime.pipeline) is not None:
        return found
    with _building:
        from turntrace.settings.load import load_settings  # Slow to import.

        if (found := runtime.pipeline) is None:
            runtime.use(found := Pipeline(load_settings(runtime.overrides), worker))
            if found.settings.enabled:
                if any(each.type.uses_app_objects for each in found.settings.destinations):
                    _shut_down_before_the_app()
                worker.serve(found)
        return found


@functools.cache
def _shut_down_before_the_app() -> None:
    """Register a second exit hook, which runs before the app shuts down its own provider and exporters."""
    atexit.register(shut_down)


def shut_down(timeout: float | None = None, killed: bool = False) -> None:
    """End the spans that are still open, and deliver everything within the time limit."""
    if not runtime.needs_exit_flush:
        return
    with guard("shutting down"):
        if isinstance(getattr(sys, "last_value", None), KeyboardInterrupt) and not hasattr(sys, "ps1"):
            for span in worker.interrupted():
                span.outcome, span.terminated_by = "incomplete", "shutdown"
        for span in reversed(list(runtime.open_spans)):
            if isinstance(span, Generation) and span.exchange.idle and not killed:
                ending.abandon(span)
            else:
                span.outcome, span.terminated_by = "incomplete", "shutdown"
                ending.end(span)
        worker.flush(timeout, FlushReason.EXIT)


def shut_down_within(limit: float) -> None:
    """Shut down on another thread, as the caller may have been interrupted while it held one of our locks."""
    if runtime.needs_exit_flush:
        with guard("shutting down"):
            work = functools.partial(shut_down, limit - 2 * _MARGIN_SECONDS, killed=True)
            if thread := threads.start_thread(work, "turntrace-exit"):
                thread.join(limit - _MARGIN_SECONDS)
            else:
                work()


def _pause() -> None:
    """Wait for the first call and the worker: a child would hang on any import that they are inside."""
    locks = (_building, worker.lock)
    _held_for_forks.append([lock for lock in locks if lock.acquire(timeout=MAX_FORK_WAIT_SECONDS)])


def _resume() -> None:
    for lock in reversed(_held_for_forks.pop() if _held_for_forks else []):
        lock.release()


def _reset_in_child() -> None:
    global _building
    _building = threading.RLock()
    _held_for_forks.clear()
    ids.seed()
    runtime.open_spans.clear()
    worker.reset_in_child(runtime.pipeline)
    restrictions.impose(restrictions.as_environment())
    UNIT.set(None)  # It ends in the parent.
    # The parent ends the spans that were open. This process can only add to their trace.
    if (span := current()) is not None:
        origin.join_process(origin.carrier_of(span))


forks.register(forks.Step.RECORDING, before=_pause, after_in_parent=_resume, after_in_child=_reset_in_child)
