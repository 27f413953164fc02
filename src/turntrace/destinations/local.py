"""Writes spans to the store, and draws a summary at exit when they go nowhere else."""

import os
import time
from collections import Counter
from collections.abc import Callable

from turntrace.model.finished import Delivery, FinishedLog, FinishedSpan, FlushReason, Score
from turntrace.otlp.encoding import encode_spans
from turntrace.settings.model import DestinationSettings, Settings
from turntrace.store import files, index, scores
from turntrace.store.process_totals import ProcessTotals
from turntrace.util import disk, top_process
from turntrace.util.diagnostics import warn_once


class LocalDestination:
    def __init__(self, destination: DestinationSettings, settings: Settings) -> None:
        self.settings = destination
        self.last_trace_id = 0
        self._all = settings
        self._spans: list[FinishedSpan] = []
        self._delivery = Delivery()
        self._scores: list[bytes] = []
        self._paths: dict[str, str] = {}  # The file that is being added to, for each ending.
        self._spans_in: Counter[str] = Counter()  # This process's, for each file.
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
        self._scores.append(scores.line_of(score))

    def seal(self, reason: FlushReason) -> None:
        spans, lines = self._spans, self._scores
        self._spans, self._scores = [], []
        if spans:
            batch = index.summarise(spans, 0, 0)
            if self.settings.prints:
                self._totals.add(batch.traces, index.read_rows(batch.rows))
            if self._attempt(lambda: self._write(spans, batch)):
                self._delivery.sent += len(spans)
            else:
                self._delivery.dropped += len(spans)
        if lines and not self._attempt(lambda: self._append(files.SCORES, b"".join(lines))):
            self._delivery.others_dropped += len(lines)

    def wait(self, timeout: float, reason: FlushReason) -> Delivery:
        draws = reason is FlushReason.EXIT and self.settings.prints and top_process.may_draw()
        if draws and self.last_trace_id != self._drawn_trace_id:
            from turntrace.render.exit_summary import draw_at_exit  # Slow to import.

            self._drawn_trace_id = self.last_trace_id
            draw_at_exit(self._all.directory, self.last_trace_id, self._totals, self.settings.implicit)
        return self.status()

    def status(self) -> Delivery:
        done = self._delivery
        return Delivery(
            sent=done.sent,
            pending=len(self._spans),
            dropped=done.dropped,
            failures=done.failures,
            error=done.error,
            others_dropped=done.others_dropped,
        )

    def _attempt(self, write: Callable[[], object]) -> bool:
        delivery = self._delivery
        try:
            write()
        except OSError as error:
            self._paths.clear()  # A file may end in half a batch.
            delivery.failures += 1
            delivery.error = f"cannot write to {self._all.directory} ({error.strerror})"
            warn_once(
                f"local traces are lost: {delivery.error}; set TURNTRACE_DIR to another folder", "local"
            )
            return False
        delivery.error = None
        return True

    def _write(self, spans: list[FinishedSpan], batch: index.Batch) -> None:
        data = encode_spans(spans, self._all)
        path, batch.offset = self._append(files.SPANS, data, index_bytes=len(batch.rows) + 40 * len(spans))
        batch.length = len(data)
        files.append(files.index_path(path), index.line_of(batch))
        self._spans_in[path] += len(spans)

    def _append(self, ending: str, data: bytes, index_bytes: int = 0) -> tuple[str, int]:
        """Add `data` to the current file with that ending. Return its path and the data's offset."""
        self._make_room(len(data) + index_bytes)
        path = self._paths.pop(ending, None)
        if path is None or not os.path.exists(path):
            folder = self._all.directory / files.FOLDER
            folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            folder.mkdir(mode=0o700, exist_ok=True)
            # The top process finds its children's spans by this mark, and adds them to its summary.
            mark = "" if top_process.is_top() else f"-{top_process.family()}"
            path = str(folder / f"{time.time_ns():x}-{os.urandom(4).hex()}{mark}{ending}")
            self._until_pruning -= files.SEGMENT_OVERHEAD
        offset = files.append(path, data)
        if offset + len(data) < files.SEGMENT_BYTES:
            self._paths[ending] = path
        self._until_pruning -= len(data)
        if self._until_pruning <= 0:
            self._until_pruning = files.SEGMENT_BYTES
            self._remove(files.over_the_cap(self._all.directory), f"passed {files.MOST_BYTES // 10**6} MB")
        return path, offset

    def _make_room(self, size: int) -> None:
        """Give up the oldest traces for the newest on a full disk. Raise `OSError` if that is not enough."""
        directory = self._all.directory
        if missing := disk.shortfall(directory, size):
            self._remove(files.oldest_to_free(directory, missing), "is on a disk that is nearly full")
            disk.require_room(directory, size)

    def _remove(self, doomed: list[files.Segment], why: str) -> None:
        if not doomed:
            return
        from turntrace.store.reader import Store

        with_spans = [segment for segment in doomed if segment.path.endswith(files.SPANS)]
        count = sum(len(rows) for _, rows in Store(self._all.directory).rows(with_spans))
        for segment in doomed:
            files.remove(segment)
            own = self._spans_in.pop(segment.path, 0)
            self._delivery.sent -= own
            self._delivery.dropped += own
        warn_once(f"the local store {why}, so its oldest {count} spans are removed", f"local store {why}")
