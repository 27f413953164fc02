"""The store for a reader that must write nothing, such as the viewer's server."""

from collections.abc import Iterator, Sequence

from turntrace.store.files import Segment
from turntrace.store.index import Batch
from turntrace.store.reader import Store
from turntrace.store.trace import StoredSpan, StoredTrace


class ReadOnlyStore(Store):
    def roots(self, trace_ids: Sequence[str]) -> Iterator[tuple[str, StoredSpan]]:
        """Yield the roots of these traces, decoding only the batches that hold one."""
        for segment, batch, rows in self._holding(tuple(filter(None, trace_ids))):
            if wanted := {row.span_id for row in rows if row.is_root}:
                for span in self._decode(segment, batch.offset, batch.length):
                    if span.span_id in wanted:
                        yield f"{span.trace_id:032x}", StoredTrace([span]).root

    def _add_to_index(self, segment: Segment, batch: Batch) -> None:
        """Leave a missing or damaged index as it is."""
