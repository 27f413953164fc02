"""Reads the store. A damaged index is rebuilt, and damaged spans are skipped and counted."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from math import inf
from pathlib import Path

import msgspec

from turntrace.model.finished import FinishedSpan
from turntrace.store import files
from turntrace.store.files import Segment
from turntrace.store.index import Batch, Row, line_of, read_rows, summarise

_read_batch = msgspec.json.Decoder(Batch).decode
# File times are coarse, and a network drive has a clock of its own.
_CLOCK_SLACK_NS = 5 * 10**9
_NOT_JSON = (msgspec.DecodeError, UnicodeDecodeError)
# From this many digits on, the start of an id is taken to name one trace without a search for a second.
_TELLING_DIGITS = 8


class Ambiguous(Exception):
    pass


class Store:
    def __init__(self, directory: Path, since_ns: int = 0) -> None:
        """With `since_ns`, files that were last written before that time are left out."""
        self.directory = directory
        self.damaged: set[str] = set()
        self._since_ns = since_ns - _CLOCK_SLACK_NS
        self._segments: list[Segment] | None = None

    @property
    def segments(self) -> list[Segment]:
        """The least recently written first."""
        if self._segments is None:
            self._segments = [s for s in files.segments(self.directory) if s.modified_ns >= self._since_ns]
        return self._segments

    def rows(self, segments: Iterable[Segment]) -> Iterator[tuple[Batch, list[Row]]]:
        for segment in segments:
            for batch in self.batches(segment):
                yield batch, self.rows_of(segment, batch)

    def trace(self, id_start: str) -> list[FinishedSpan]:
        """The spans of the trace whose id starts so. Raises `Ambiguous` if several do."""
        if len(id_start) < _TELLING_DIGITS:
            batches = (batch for segment in self.segments for batch in self.batches(segment))
            _at_most_one({each for batch in batches for each in batch.traces if each.startswith(id_start)})
        spans = {
            span.span_id: span
            for segment, batch, _ in self._holding((id_start,))
            for span in self._decode(segment, batch.offset, batch.length)
            if f"{span.trace_id:032x}".startswith(id_start)
        }
        _at_most_one({span.trace_id for span in spans.values()})
        return list(spans.values())

    def latest_ids(self, count: int, keep: Callable[[Row], bool] | None = None) -> list[str]:
        """The traces that ended last, newest first, among those with a span that `keep` accepts."""
        ends: dict[str, int] = {}
        for segment in reversed(self.segments):
            if len(ends) >= count:
                ends = dict(sorted(ends.items(), key=lambda item: -item[1])[:count])
                if segment.modified_ns + _CLOCK_SLACK_NS < min(ends.values()):
                    break
            for batch, rows in self.rows([segment]):
                for row in rows if keep is None else filter(keep, rows):
                    trace_id = batch.traces[row.trace]
                    if row.end_ns > ends.get(trace_id, -1):
                        ends[trace_id] = row.end_ns
        return sorted(ends, key=lambda trace_id: -ends[trace_id])[:count]

    def trace_rows(self, trace_ids: list[str]) -> dict[str, list[Row]]:
        found: dict[str, list[Row]] = {trace_id: [] for trace_id in trace_ids}
        for _, batch, rows in self._holding(tuple(trace_ids)):
            for row in rows:
                found.setdefault(batch.traces[row.trace], []).append(row)
        return found

    def batches(self, segment: Segment) -> list[Batch]:
        """In the order of writing. The parts of the file that its index misses are summarised anew."""
        known: dict[int, Batch] = {}
        for line in files.index_lines(segment):
            try:
                batch = _read_batch(line)
            except _NOT_JSON:
                continue
            if batch.length > 0:
                known[batch.offset] = batch  # A later line replaces one that was damaged or out of date.
        found, position = [], 0
        while position < segment.size:
            if position in known and position + known[position].length <= segment.size:
                found.append(known[position])
                position += known[position].length
                continue
            end = min((at for at in known if position < at < segment.size), default=segment.size)
            if spans := self._decode(segment, position, end - position):
                found.append(summarise(spans, position, end - position))
                self._add_to_index(segment, found[-1])
            position = end
        return found

    def rows_of(self, segment: Segment, batch: Batch) -> list[Row]:
        with suppress(*_NOT_JSON):
            rows = read_rows(batch.rows)
            count = len(batch.traces)
            if all(0 <= row.trace < count for row in rows):
                return rows
        rebuilt = summarise(self._decode(segment, batch.offset, batch.length), batch.offset, batch.length)
        batch.traces, batch.rows = rebuilt.traces, rebuilt.rows
        self._add_to_index(segment, batch)
        return read_rows(batch.rows)

    def _add_to_index(self, segment: Segment, batch: Batch) -> None:
        if batch.traces and segment.path not in self.damaged:
            with suppress(OSError):
                files.append(files.index_path(segment.path), line_of(batch))

    def _holding(self, id_starts: tuple[str, ...]) -> Iterator[tuple[Segment, Batch, list[Row]]]:
        """The batches that hold these traces, and the rows of theirs in each."""
        root_starts: dict[str, int] = {}
        for segment in reversed(self.segments):
            # No span of a trace is written before its root begins.
            all_found = len(root_starts) == len(id_starts)
            if all_found and segment.modified_ns + _CLOCK_SLACK_NS < min(root_starts.values(), default=inf):
                return
            for batch in self.batches(segment):
                for trace_id in batch.traces:
                    if trace_id.startswith(id_starts):
                        rows = [
                            r
                            for r in self.rows_of(segment, batch)
                            if batch.traces[r.trace].startswith(id_starts)
                        ]
                        root_starts.update(
                            (batch.traces[r.trace], r.start_ns) for r in rows if not r.parent_id
                        )
                        yield segment, batch, rows
                        break

    def _decode(self, segment: Segment, offset: int, length: int) -> list[FinishedSpan]:
        from google.protobuf.message import DecodeError

        from turntrace.otlp.encoding import decode_spans

        try:
            with open(segment.path, "rb") as file:
                file.seek(offset)
                if spans := decode_spans(file.read(length)):
                    return spans
        except FileNotFoundError:
            return []  # Pruned since it was listed.
        except (OSError, DecodeError, UnicodeDecodeError):
            pass
        self.damaged.add(segment.path)
        return []


def _at_most_one(traces: set[str] | set[int]) -> None:
    if len(traces) > 1:
        raise Ambiguous(f"{len(traces):,} traces have an id that starts so; give more of it")
