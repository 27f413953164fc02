"""Writes spans to the store, and draws a summary at exit when they go nowhere else."""

from collections.abc import Callable

from msgspec.structs import replace

from turntrace.destinations.base import Destination
from turntrace.model.finished import Delivery, FinishedSpan, FlushReason, Score
from turntrace.settings.model import DestinationSettings, Settings
from turntrace.store.index import index_batch, read_rows
from turntrace.store.totals import ProcessTotals
from turntrace.store.writer import StoreWriter, score_line
from turntrace.util import top_process
from turntrace.util.diagnostics import warn_once


class LocalDestination(Destination):
    def __init__(self, destination: DestinationSettings, settings: Settings) -> None:
        super().__init__(destination, settings)
        self.last_trace_id = 0
        self._spans: list[FinishedSpan] = []
        self._scores: list[bytes] = []
        self._writer = StoreWriter(settings)
        self.journal = self._writer.journal
        self._summary = ProcessTotals()
        self._drawn_trace_id = 0

    def add(self, span: FinishedSpan) -> None:
        self._spans.append(span)
        if span.is_local_root or not self.last_trace_id:
            self.last_trace_id = span.trace_id

    def add_score(self, score: Score) -> None:
        self._scores.append(score_line(score))

    def seal(self, reason: FlushReason) -> None:
        spans, lines = self._spans, self._scores
        self._spans, self._scores = [], []
        if spans:
            batch = index_batch(spans)
            if self.settings.prints:
                self._summary.add(batch.traces, read_rows(batch.rows))
            if self._attempt(lambda: self._writer.write_spans(spans, batch)):
                self._totals.sent += len(spans)
            else:
                self._totals.dropped += len(spans)
        if lines and not self._attempt(lambda: self._writer.write_scores(lines)):
            self._totals.others_dropped += len(lines)

    def wait(self, timeout: float, reason: FlushReason) -> Delivery:
        draws = reason is FlushReason.EXIT and self.settings.prints and top_process.may_draw()
        if draws and self.last_trace_id != self._drawn_trace_id:
            from turntrace.render.exit_summary import draw_at_exit  # Slow to import.

            self._drawn_trace_id = self.last_trace_id
            draw_at_exit(
                self._all_settings.directory, self.last_trace_id, self._summary, self.settings.implicit
            )
        return self.status()

    def status(self) -> Delivery:
        done, pruned = self._totals, self._writer.pruned
        return replace(done, sent=done.sent - pruned, dropped=done.dropped + pruned, pending=len(self._spans))

    def _attempt(self, write: Callable[[], object]) -> bool:
        delivery = self._totals
        try:
            write()
        except OSError as error:
            delivery.failures += 1
            delivery.error = f"cannot write to {self._all_settings.directory} ({error.strerror})"
            warn_once(
                f"local traces are lost: {delivery.error}; set TURNTRACE_DIR to another folder", "local"
            )
            return False
        delivery.error = None
        return True
