"""`turntrace show` and `turntrace list`."""

import json
import re
import time
from collections.abc import Callable, Iterator
from typing import Any

import click

from turntrace.cli.output import note, print_json_list
from turntrace.cli.stored import current_settings, damage, say_what_is_missing
from turntrace.model import keys
from turntrace.model.finished import FinishedSpan
from turntrace.render.empty_store import local_is_off, why_empty
from turntrace.render.listing import listing, summary
from turntrace.render.scores import draw_scores
from turntrace.render.text import new_console
from turntrace.render.trace import draw
from turntrace.store.index import Row
from turntrace.store.reader import Ambiguous, Store
from turntrace.store.scores import scores_of
from turntrace.store.tree import ordered

_POLL_SECONDS = 0.4


def show(trace: str | None, whole: bool, as_json: bool) -> None:
    settings = current_settings()
    store = Store(settings.directory)
    ids = store.latest_ids(1) if trace is None else [trace_id_in(trace)]
    try:
        spans = store.trace(ids[0]) if ids else []
    except Ambiguous as reason:
        raise click.ClickException(str(reason)) from None
    if not spans:
        if store.damaged:
            raise click.ClickException(f"the trace cannot be read: {damage(store)}")
        missing = "no stored trace has that id; `turntrace list` shows the latest"
        raise click.ClickException(missing if store.segments else why_empty(settings))
    root = ordered(spans)[0].span
    scores = scores_of(settings.directory, root.trace_id, root.attributes.get(keys.SESSION_ID))
    if as_json:
        root.attributes |= {f"{keys.SCORE_PREFIX}{each.name}": each.value for each in scores if each.trace_id}
        print_json_list(described(spans))
    else:
        draw(console := new_console(), spans, whole=whole)
        draw_scores(console, scores)
    say_what_is_missing(store, settings)


def follow_drawing(whole: bool, as_json: bool) -> None:
    console = new_console()
    for store, trace_id in _finishing():
        if not (spans := store.trace(trace_id)):
            continue
        if as_json:
            print(json.dumps(list(described(spans))), flush=True)
        else:
            draw(console, spans, whole=whole)
            console.print()


def list_traces(
    limit: int, since: int | None, session: str | None, errors: bool, follow: bool, as_json: bool
) -> None:
    def wanted(row: Row) -> bool:
        in_session = session is None or row.session == session
        return in_session and row.start_ns >= (since or 0) and (not errors or row.outcome == "error")

    if follow:
        _follow_listing(wanted, as_json)
        return
    settings = current_settings()
    store = Store(settings.directory)
    found = store.trace_rows(store.latest_ids(limit, wanted))
    summaries = [summary(trace_id, rows) for trace_id, rows in found.items() if rows]
    if not summaries and store.damaged:
        raise click.ClickException(f"no trace can be read: {damage(store)}")
    if as_json:
        print_json_list(summaries)
    elif summaries:
        console = new_console()
        console.print(listing(console, summaries), soft_wrap=True)
    if summaries:
        say_what_is_missing(store, settings)
    else:
        note("no stored trace matches" if store.segments else why_empty(settings))


def _follow_listing(wanted: Callable[[Row], bool], as_json: bool) -> None:
    console, last_titles = new_console(), None
    for store, trace_id in _finishing():
        if not any(map(wanted, rows := store.trace_rows([trace_id])[trace_id])):
            continue
        if as_json:
            print(json.dumps(summary(trace_id, rows)), flush=True)
            continue
        titles, line = listing(console, [summary(trace_id, rows)]).split()
        if titles != last_titles:  # Again only when the columns have moved.
            console.print(last_titles := titles, soft_wrap=True)
        console.print(line, soft_wrap=True)


def completions(start: str) -> list[str]:
    return [each for each in Store(current_settings().directory).latest_ids(20) if each.startswith(start)]


def described(spans: list[FinishedSpan]) -> Iterator[dict[str, Any]]:
    for node in ordered(spans):
        span = node.span
        yield {
            "trace_id": f"{span.trace_id:032x}",
            "span_id": f"{span.span_id:016x}",
            "parent_id": f"{span.parent_id:016x}" if span.parent_id else None,
            "name": span.name,
            "start_ns": span.start_ns,
            "end_ns": span.end_ns,
            "error": (span.status_message or "error") if span.failed else None,
            "attributes": span.attributes,
            "events": [
                {"name": e.name, "time_ns": e.time_ns, "attributes": e.attributes} for e in span.events
            ],
        }


def trace_id_in(typed: str) -> str:
    """The hex digits of an id as people paste it: with dashes, in capitals, or at the end of a link."""
    digits = typed.strip().lower().partition("?")[0].rstrip("/").rpartition("/")[2]
    digits = digits.removeprefix("0x").replace("-", "")
    if not re.fullmatch(r"[0-9a-f]{1,32}", digits):
        raise click.ClickException("TRACE must be a trace's id, which is hex digits")
    return digits


def _finishing() -> Iterator[tuple[Store, str]]:
    """Each trace whose root is stored from now on, for ever."""
    settings = current_settings()
    read_to = {segment.path: segment.size for segment in Store(settings.directory).segments}
    note(local_is_off(settings) or "waiting for traces; Ctrl-C stops")
    while True:
        time.sleep(_POLL_SECONDS)
        store = Store(settings.directory)
        for segment in store.segments:
            if segment.size <= read_to.get(segment.path, 0):
                continue
            for batch in store.batches(segment):
                if batch.offset + batch.length > read_to.get(segment.path, 0):
                    read_to[segment.path] = batch.offset + batch.length
                    roots = [batch.traces[row.trace] for row in store.rows_of(segment, batch) if row.is_root]
                    yield from ((store, trace_id) for trace_id in dict.fromkeys(roots))
