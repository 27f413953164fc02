"""The pipeline in force and the spans that are open. The first traced call builds the pipeline."""

import threading

from turntrace.pipeline.pipeline import Pipeline
from turntrace.pipeline.worker import worker
from turntrace.records import Span
from turntrace.util import state

open_spans: dict[Span, None] = {}
_building = threading.RLock()
_paused: "list[list[threading.RLock]]" = []
_LONGEST_FORK_WAIT = 10.0


def pipeline() -> Pipeline:
    found: Pipeline | None = state.pipeline
    if found is not None:
        return found
    with _building:
        from turntrace.recording import lifecycle
        from turntrace.settings.load import load_settings

        if state.pipeline is None:
            state.pipeline = Pipeline(load_settings(state.overrides))
            if state.pipeline.settings.enabled:
                lifecycle.watch()
                if any(each.kind in ("app", "exporter") for each in state.pipeline.settings.destinations):
                    lifecycle.watch_before_the_app()
                worker.serve(state.pipeline)
        built: Pipeline = state.pipeline
        return built


def pause() -> None:
    """Before a fork. A child would hang on any import that a first call or the worker is inside."""
    _paused.append([lock for lock in (_building, worker.lock) if lock.acquire(timeout=_LONGEST_FORK_WAIT)])


def resume() -> None:
    for lock in reversed(_paused.pop() if _paused else []):
        lock.release()


def reset_in_child() -> None:
    global _building
    _building = threading.RLock()
    _paused.clear()
    open_spans.clear()
