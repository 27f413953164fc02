"""`turntrace.capture`: traces in memory, for the user's own tests."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from msgspec.structs import replace

from turntrace.model.findings import Finding, findings_on
from turntrace.model.finished import FinishedLog, FinishedSpan, FlushReason, Score
from turntrace.pipeline.pipeline import Pipeline
from turntrace.pipeline.worker import worker
from turntrace.settings.load import load_settings
from turntrace.settings.model import DestinationSettings
from turntrace.startup import control
from turntrace.util.clock import now
from turntrace.util.runtime import runtime


class Captured:
    """What has finished so far. It can be read inside the block and after it."""

    def __init__(self, pipeline: Pipeline, items: list[object]) -> None:
        self._pipeline, self._items = pipeline, items

    @property
    def spans(self) -> list[FinishedSpan]:
        """In the order in which they started."""
        return sorted(
            (item for item in self._read() if isinstance(item, FinishedSpan)), key=lambda s: s.start_ns
        )

    @property
    def traces(self) -> list[list[FinishedSpan]]:
        by_id: dict[int, list[FinishedSpan]] = {}
        for span in self.spans:
            by_id.setdefault(span.trace_id, []).append(span)
        return list(by_id.values())

    @property
    def findings(self) -> list[Finding]:
        return [finding for span in self.spans for finding in findings_on(span)]

    @property
    def logs(self) -> list[FinishedLog]:
        return [item for item in self._read() if isinstance(item, FinishedLog)]

    @property
    def scores(self) -> list[Score]:
        return [item for item in self._read() if isinstance(item, Score)]

    def _read(self, reason: FlushReason = FlushReason.FLUSH) -> list[object]:
        worker.drain()
        with worker.turn():
            self._pipeline.seal(reason)
        self._pipeline.wait(now() + self._pipeline.settings.shutdown_timeout, reason)  # For `redact`.
        return self._items


@contextmanager
def capture(**settings: Any) -> Iterator[Captured]:
    """Trace the block into memory and send nothing, whether or not tracing was on.

    It takes the settings of `instrument`, and applies to every thread.
    """
    before = runtime.started, runtime.pipeline, runtime.capturing
    loaded = load_settings({**runtime.overrides, **settings, "destinations": "none", "exporters": ()})
    items: list[object] = []
    memory = DestinationSettings(name="memory", kind="memory", capture=loaded.capture, target=items)
    in_memory = replace(loaded, enabled=True, destinations=(memory,), captured=loaded.capture, metrics=None)
    pipeline = Pipeline(in_memory, worker)
    captured = Captured(pipeline, items)
    runtime.use(pipeline)
    runtime.capturing = True
    control.start()
    try:
        yield captured
    finally:
        try:
            captured._read(FlushReason.EXIT)
        finally:  # A test's time limit or Ctrl-C may end the wait.
            worker.forget(pipeline)
            was_started, earlier, runtime.capturing = before
            runtime.use(earlier)
            if was_started:
                control.start()
            else:
                runtime.stop()
