"""`turntrace.show()`."""

from turntrace import api, state
from turntrace.diagnostics import guard
from turntrace.export.local import LocalDestination
from turntrace.export.local.store import Ambiguous, Store
from turntrace.finished import FinishedSpan
from turntrace.printable import safe
from turntrace.settings.load import load_settings
from turntrace.settings.model import Settings
from turntrace.view.absence import local_is_off, why_empty
from turntrace.view.text import new_console
from turntrace.view.trace import draw

_LONGEST_FLUSH = 2.0


def show(trace_id: str | None = None, *, all: bool = False) -> None:
    """Draw a trace in the terminal or notebook: the one whose id starts so, or else the last.

    `all` leaves out no span and cuts no message.
    """
    with guard("drawing a trace"):
        api.flush(_LONGEST_FLUSH)
        settings = state.pipeline.settings if state.pipeline else load_settings(state.overrides)
        console = new_console()
        try:
            draw(console, _find(settings, (trace_id or "").strip().lower()), whole=all)
        except (_NotFound, Ambiguous, OSError) as reason:
            console.print(safe(f"turntrace: {reason}"), soft_wrap=True)


class _NotFound(Exception):
    pass


def _find(settings: Settings, prefix: str) -> list[FinishedSpan]:
    for destination in settings.destinations:
        if destination.kind == "memory":
            spans = [each for each in destination.target if isinstance(each, FinishedSpan)]
            spans = [each for each in spans if f"{each.trace_id:032x}".startswith(prefix)]
            if not spans:
                raise _NotFound("no such trace has been captured yet")
            return [each for each in spans if each.trace_id == spans[-1].trace_id]
    store = Store(settings.directory)
    if prefix:
        ids = [prefix]
    elif reason := local_is_off(settings):
        raise _NotFound(reason)  # The store's last trace would be some other program's.
    else:
        ids = _own_last_trace() or store.latest_ids(1)
    if not (ids and (spans := store.trace(ids[0]))):
        raise _NotFound("no stored trace has that id" if prefix else why_empty(settings))
    return spans


def _own_last_trace() -> list[str]:
    destinations = state.pipeline.stages.outlets.destinations if state.pipeline else ()
    return [
        f"{d.last_trace_id:032x}" for d in destinations if isinstance(d, LocalDestination) and d.last_trace_id
    ]
