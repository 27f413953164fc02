"""Chooses and orders traces for a list: by filter, by words in them, and by time, cost or duration."""

import json
from typing import Literal

from msgspec import Struct

from turntrace.store.index import Filter, texts_in
from turntrace.store.reader import Store
from turntrace.store.totals import TraceSummary

Order = Literal["time", "cost", "duration"]


class _Measures(Struct, gc=False):
    start_ns: int
    end_ns: int
    cost: float = 0.0
    matches: bool = False


def search(
    store: Store, keep: Filter, limit: int, order: Order = "time", words: str = ""
) -> list[TraceSummary]:
    """Return the latest, dearest or longest traces that match, and that hold `words` in any case."""
    words = words.strip().lower()
    if order == "time" and not words:
        return store.summaries(store.latest_ids(limit, keep), keep)
    ranked = _ranked(store, keep, order)
    if words:
        holders = _holders(store, words, set(ranked), limit if order == "time" else len(ranked))
        ranked = [trace_id for trace_id in ranked if trace_id in holders or trace_id.startswith(words)]
    return store.summaries(ranked[:limit], keep)


def _ranked(store: Store, keep: Filter, order: Order) -> list[str]:
    traces: dict[str, _Measures] = {}
    for batch, rows in store.rows(store.with_running):
        for row in rows:
            trace_id = batch.traces[row.trace]
            if (trace := traces.get(trace_id)) is None:
                trace = traces[trace_id] = _Measures(row.start_ns, row.end_ns)
            trace.start_ns, trace.end_ns = min(trace.start_ns, row.start_ns), max(trace.end_ns, row.end_ns)
            trace.matches = trace.matches or keep.matches(row)
            if row.cost and row.kind == "call":
                trace.cost += row.cost

    def rank(trace_id: str) -> tuple[float, int]:
        trace = traces[trace_id]
        size = trace.cost if order == "cost" else trace.end_ns - trace.start_ns if order == "duration" else 0
        return size, trace.end_ns

    return sorted((trace_id for trace_id, trace in traces.items() if trace.matches), key=rank, reverse=True)


def _holders(store: Store, words: str, among: set[str], enough: int) -> set[str]:
    """Return the traces that hold the words, reading the newest files first until there are enough."""
    # Content is stored as JSON, in which quotes and backslashes are escaped.
    spellings = {words, json.dumps(words, ensure_ascii=False)[1:-1]}
    found: set[str] = set()
    for segment in reversed(store.with_running):
        if len(found) >= enough:
            break
        if store.may_hold(segment, spellings):
            for span in store.spans_in(segment):
                trace_id = f"{span.trace_id:032x}"
                if trace_id in among and trace_id not in found:
                    values = (span.name, span.status_message, *span.attributes.values())
                    texts = (text.lower() for value in values for text in texts_in(value))
                    if any(spelling in text for text in texts for spelling in spellings):
                        found.add(trace_id)
    return found
