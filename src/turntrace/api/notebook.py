"""`turntrace.show()`."""

import io
from collections.abc import Iterable
from importlib import import_module

from rich.console import Console

from turntrace.api.delivery import flush
from turntrace.destinations.local import LocalDestination
from turntrace.model.finished import FinishedSpan
from turntrace.render.empty_store import local_is_off, why_empty
from turntrace.render.text import new_console
from turntrace.render.trace import draw
from turntrace.settings.load import load_settings
from turntrace.settings.model import Settings
from turntrace.store.reader import Ambiguous, Store
from turntrace.store.trace import StoredTrace
from turntrace.util.diagnostics import guard
from turntrace.util.printable import safe
from turntrace.util.runtime import runtime

MAX_FLUSH_SECONDS = 2.0


def show(trace_id: str | None = None, *, all: bool = False) -> None:
    """Draw a trace in the terminal or notebook: the one whose id starts so, or else the last.

    `all` leaves out no span and cuts no message.
    """
    with guard("drawing a trace"):
        flush(MAX_FLUSH_SECONDS)
        settings = runtime.pipeline.settings if runtime.pipeline else load_settings(runtime.overrides)
        console, prefix = new_console(), (trace_id or "").strip().lower()
        try:
            if not _draw_from_memory(console, settings, prefix, all):
                _display(console, _stored(settings, prefix), all)
        except (_NotFound, Ambiguous, OSError) as reason:
            console.print(safe(f"turntrace: {reason}"), soft_wrap=True)


class _NotFound(Exception):
    pass


def _display(console: Console, trace: StoredTrace, whole: bool, stored_by: str | None = "local") -> None:
    """Draw the trace as text or, in a notebook, as the viewer's page with that text as a fallback."""
    if not console.is_jupyter:
        draw(console, trace, whole, stored_by)
        return
    from turntrace.viewer.saved import notebook_frame

    text = io.StringIO()
    draw(Console(file=text, force_jupyter=False, width=console.width), trace, whole, stored_by)
    formats = {"text/html": notebook_frame(trace), "text/plain": text.getvalue()}
    import_module("IPython.display").display(formats, raw=True)


def _draw_from_memory(console: Console, settings: Settings, prefix: str, whole: bool) -> bool:
    if runtime.capturing:
        if not (trace := _last_trace(settings.destinations[0].target, prefix)):
            raise _NotFound("no such trace has been captured yet")
        _display(console, trace, whole)
        return True
    if not (runtime.pipeline and runtime.pipeline.stages and (advice := local_is_off(settings))):
        return False
    recent = runtime.pipeline.stages.router.recent
    if not (trace := _last_trace(recent, prefix)):
        return False
    _display(console, trace, whole, stored_by=None)
    limit = f"this process's last {recent.maxlen} spans, without content"
    console.print(f"\nDrawn from {limit}. {advice}", style="dim")
    return True


def _last_trace(items: Iterable[object], prefix: str) -> StoredTrace | None:
    spans = [each for each in list(items) if isinstance(each, FinishedSpan)]
    spans = [each for each in spans if f"{each.trace_id:032x}".startswith(prefix)]
    return StoredTrace(each for each in spans if each.trace_id == spans[-1].trace_id) if spans else None


def _stored(settings: Settings, prefix: str) -> StoredTrace:
    if not prefix and (reason := local_is_off(settings)):
        # The store's last trace would be some other program's.
        raise _NotFound("this program has no trace yet" if settings.destinations else reason)
    if not (trace := Store(settings.directory).find(prefix or _own_last_trace(), with_scores=True)):
        raise _NotFound("no stored trace has that id" if prefix else why_empty(settings))
    return trace


def _own_last_trace() -> str | None:
    pipeline = runtime.pipeline
    destinations = pipeline.stages.router.destinations if pipeline and pipeline.stages else ()
    ids = (each.last_trace_id for each in destinations if isinstance(each, LocalDestination))
    return next((f"{each:032x}" for each in ids if each), None)
