"""`turntrace query`: traces from Langfuse, through the API client of the `langfuse` package."""

import json
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from importlib import import_module
from itertools import islice
from typing import Any

import click

from turntrace.checks import langfuse_check
from turntrace.checks.trial import CheckFailed
from turntrace.cli.output import note, print_json_list, progress_bar
from turntrace.model import keys
from turntrace.model.finished import FinishedSpan
from turntrace.render.listing import listing
from turntrace.render.text import new_console
from turntrace.render.trace import draw
from turntrace.settings import endpoints
from turntrace.settings.model import DestinationSettings
from turntrace.settings.sources import Sources
from turntrace.store.observations import span_of
from turntrace.store.totals import TraceSummary
from turntrace.store.trace import StoredTrace
from turntrace.util import clock
from turntrace.util.printable import safe

MAX_PAGE_ITEMS = 500
MAX_REQUEST_TRACES = 40
_FIGURES = "core,basic,time,model,usage,metadata,trace_context"
_NEEDS_VERSION_4 = "query needs Langfuse 4, not in legacy write mode"


def report(trace: str | None, limit: int, drawn: bool, whole: bool, as_json: bool, **filters: Any) -> None:
    reader = _Reader(_destination())
    drawn = drawn or trace is not None
    with progress_bar("Reading from Langfuse"):
        if trace is not None:
            ids = [trace.strip().partition("?")[0].rstrip("/").rpartition("/")[2]]
        else:
            ids = list(islice(reader.trace_ids(_in_langfuse_terms(**filters), limit), limit))
        traces = reader.traces(ids, with_content=drawn)
        if not traces and reader.is_in_legacy_mode():
            raise click.ClickException(f"this server lists its traces only the old way; {_NEEDS_VERSION_4}")
    if trace is not None and not traces:
        raise click.ClickException("Langfuse has no trace with that id, which must be whole")

    console = new_console()
    if drawn and as_json:
        print_json_list(span for each in traces.values() for span in each.as_json())
    elif drawn:
        for number, each in enumerate(traces.values()):
            console.print("\n" * bool(number), end="")
            if name := _given_name(each):
                console.print(safe(name), style="bold")
            draw(console, each, whole, stored_by="langfuse")
    else:
        summaries = [TraceSummary(key, each.spans) for key, each in traces.items()]
        for summary in summaries:
            summary.root.subject = _given_name(traces[summary.id]) or summary.root.subject
        if as_json:  # Langfuse has no field for the saving.
            print_json_list(each.as_json() | {"cache_saving": None} for each in summaries)
        elif summaries:
            console.print(listing(console, summaries, whole_ids=True), soft_wrap=True)
    if not traces:
        note("no trace in Langfuse matches")


def _given_name(trace: StoredTrace) -> str | None:
    """Return the trace's name, unless that is only its root's."""
    name = trace.root.source.attributes.get(keys.TRACE_NAME)
    return None if name in (None, trace.root.name, trace.root.subject) else str(name)


def _destination() -> DestinationSettings:
    """Return Langfuse's settings, whether or not tracing to it is on."""
    sources = Sources({})
    destination = endpoints.langfuse(sources)
    if destination is None:
        missing = "set LANGFUSE_PUBLIC_KEY and LANGFUSE_SECRET_KEY, or run `turntrace setup`"
        raise click.ClickException(
            sources.problems[-1] if sources.problems else f"query needs keys: {missing}"
        )
    return destination


def _in_langfuse_terms(
    session: str | None, user: str | None, since: int | None, until: int | None, errors_only: bool
) -> dict[str, Any]:
    start, end = (time_ns and datetime.fromtimestamp(time_ns / 1e9, UTC) for time_ns in (since, until))
    which = {"level": "ERROR"} if errors_only else {"is_root_observation": True}
    return {"session_id": session, "user_id": user, "from_start_time": start, "to_start_time": end, **which}


class _Reader:
    def __init__(self, destination: DestinationSettings) -> None:
        assert destination.traces is not None
        try:
            api = import_module("langfuse.api")
            self._observations = api.LangfuseAPI(
                base_url=destination.base_url,
                headers={"Authorization": destination.traces.headers["authorization"]},
                timeout=destination.traces.timeout,
                follow_redirects=False,
            ).observations
        except (ImportError, AttributeError):
            raise click.ClickException(
                "query needs an extra: run `pip install 'turntrace[langfuse]'`"
            ) from None
        self._destination = destination

    def trace_ids(self, filters: dict[str, Any], wanted: int) -> Iterator[str]:
        """Yield the ids of the matching traces, newest first and each once."""
        seen = set()
        for observation in self._pages(fields="core", limit=min(MAX_PAGE_ITEMS, max(wanted, 50)), **filters):
            if observation.trace_id and observation.trace_id not in seen:
                seen.add(observation.trace_id)
                yield observation.trace_id

    def traces(self, ids: list[str], with_content: bool) -> dict[str, StoredTrace]:
        """Fetch many traces to a request, since Langfuse Cloud's free plan allows 30 requests a minute."""
        # By id, since Langfuse lists a span that was sent again twice.
        found: dict[str, dict[str, FinishedSpan]] = {trace_id: {} for trace_id in ids}
        fields = f"{_FIGURES},io" if with_content else _FIGURES
        for start in range(0, len(ids), MAX_REQUEST_TRACES):
            some = ids[start : start + MAX_REQUEST_TRACES]
            among = [{"type": "stringOptions", "column": "traceId", "operator": "any of", "value": some}]
            which = {"trace_id": some[0]} if len(some) == 1 else {"filter": json.dumps(among)}
            for observation in self._pages(fields=fields, limit=MAX_PAGE_ITEMS, **which):
                if observation.trace_id in some:
                    found[observation.trace_id][observation.id] = span_of(observation)
        return {trace_id: StoredTrace(spans.values()) for trace_id, spans in found.items() if spans}

    def is_in_legacy_mode(self) -> bool:
        """Return whether the server has traces, and yet no observations, as in legacy write mode."""
        with suppress(CheckFailed):
            traces, observations = (
                langfuse_check.get(self._destination, route, clock.now() + 10).json().get("data")
                for route in (
                    "/traces?limit=1&fromTimestamp=2020-01-01T00:00:00Z",
                    "/v2/observations?limit=1",
                )
            )
            return bool(traces) and observations == []
        return False

    def _pages(self, **query: Any) -> Iterator[Any]:
        cursors: list[str | None] = [None]
        while True:
            try:
                page = self._observations.get_many(cursor=cursors[-1], **query)
            except Exception as error:  # The client's own, httpx's and pydantic's, whose text quotes headers.
                raise click.ClickException(self._explained(error)) from None
            yield from page.data
            if not page.meta.cursor or page.meta.cursor in cursors:
                return
            cursors.append(page.meta.cursor)

    def _explained(self, error: Exception) -> str:
        try:
            langfuse_check.project_of(self._destination, clock.now() + 10)
        except CheckFailed as fault:
            return str(fault)
        status = getattr(error, "status_code", None)
        if status == 404:
            return f"this server has no v2 observations route; {_NEEDS_VERSION_4}"
        if status == 429:
            return "Langfuse's rate limit is used up; try again in a minute"
        return f"Langfuse did not answer the query ({status or type(error).__name__})"
