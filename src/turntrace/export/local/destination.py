"""Writes spans to the store, and draws a summary at exit when they go nowhere else."""

import os
import time

from turntrace import top_process
from turntrace.diagnostics import warn_once
from turntrace.export.encoding import encode_spans
from turntrace.export.local import files, index
from turntrace.export.local.process_totals import ProcessTotals
from turntrace.finished import Delivery, FinishedLog, FinishedSpan, Score
from turntrace.settings.model import DestinationSettings, Settings


class LocalDestination:
    def __init__(self, destination: DestinationSettings, settings: Settings) -> None:
        self.settings = destination
        self.last_trace_id = 0
        self._all = settings
        self._spans: list[FinishedSpan] = []
        self._delivery = Delivery()
        self._segment: str | None = None
        self._totals = ProcessTotals()
        self._drawn_trace_id = 0
        # Pruning lists the whole folder. With a random first distance, many short processes share that work.
        self._until_pruning = int.from_bytes(os.urandom(4)) % files.SEGMENT_BYTES

    def add(self, span: FinishedSpan) -> None:
        self._spans.append(span)
        if span.is_local_root or not self.last_trace_id:
            self.last_trace_id = span.trace_id

    def add_log(self, log: FinishedLog) -> None:
        """Not kept: within a trace, each log is also an event on its span."""

    def add_score(self, score: Score) -> None:
        """Not kept: each score is also an attribute of its span."""

    def seal(self, hurry: bool) -> None:
        spans, self._spans = self._spans, []
        if not spans:
            return
        delivery, batch = self._delivery, index.summarise(spans, 0, 0)
        if self.settings.prints:
            self._totals.add(batch.traces, index.read_rows(batch.rows))
        try:
            self._write(spans, batch)
        except OSError as error:
            self._segment = None  # It may end in half a batch.
            delivery.dropped += len(spans)
            delivery.failures += 1
            delivery.error = f"cannot write to {self._all.directory} ({error.strerror})"
            warn_once(
                f"local traces are lost: {delivery.error}; set TURNTRACE_DIR to another folder", "local"
            )
        else:
            delivery.sent += len(spans)
            delivery.error = None

    def wait(self, timeout: float, exiting: bool) -> Delivery:
        draw = top_process.drawer() if exiting and self.settings.prints else None
        if draw is not None and self.last_trace_id != self._drawn_trace_id:
            self._drawn_trace_id = self.last_trace_id
            draw(self._all.directory, self.last_trace_id, self._totals, self.settings.implicit)
        return self.status()

    def status(self) -> Delivery:
        done = self._delivery
        return Delivery(
            sent=done.sent,
            pending=len(self._spans),
            dropped=done.dropped,
            failures=done.failures,
            error=done.error,
        )

    def _write(self, spans: list[FinishedSpan], batch: index.Batch) -> None:
        data = encode_spans(spans, self._all)
        if self._segment is None or not os.path.exists(self._segment):
            folder = self._all.directory / files.FOLDER
            folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            folder.mkdir(mode=0o700, exist_ok=True)
            # The top process finds its children's spans by this ending, and adds them to its summary.
            ending = "" if top_process.is_top() else f"-{top_process.family()}"
            self._segment = str(folder / f"{time.time_ns():x}-{os.urandom(4).hex()}{ending}.otlp")
            self._until_pruning -= files.SEGMENT_OVERHEAD
        offset = files.append(self._segment, data)
        batch.offset, batch.length = offset, len(data)
        files.append(files.index_path(self._segment), index.line_of(batch))
        if offset + len(data) >= files.SEGMENT_BYTES:
            self._segment = None
        self._until_pruning -= len(data)
        if self._until_pruning <= 0:
            self._until_pruning = files.SEGMENT_BYTES
            self._prune()

    def _prune(self) -> None:
        doomed = files.over_the_cap(self._all.directory)
        if not doomed:
            return
        from turntrace.export.local.store import Store

        count = sum(len(rows) for _, rows in Store(self._all.directory).rows(doomed))
        for segment in doomed:
            files.remove(segment)
        warn_once(
            f"the local store passed {files.MOST_BYTES // 10**6} MB, so its oldest {count} spans are removed",
            "local cap",
        )
