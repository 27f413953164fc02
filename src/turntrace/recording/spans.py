"""Opening and ending records on the caller's thread: an id, clock readings and a place in the tree."""

import sys
from typing import Any, TypeVar

from opentelemetry import context as otel

from turntrace.coexistence import foreign_spans
from turntrace.pipeline.worker import worker
from turntrace.privacy import snapshot
from turntrace.recording import origin, runtime
from turntrace.recording.activation import LAST_BARE_CALL, current
from turntrace.records import CONTEXT, Generation, Piece, Purpose, Run, Scope, Span, Tool, Trace, ids
from turntrace.settings.model import Settings
from turntrace.util import state
from turntrace.util.clock import now_ns
from turntrace.util.diagnostics import guard

Kind = TypeVar("Kind", bound=Span)

_INHERIT: Any = object()
_CHUNKS_IN_A_PIECE = 1024
_LARGE_CHUNK = 16_384
_SUPPRESS_KEYS = (otel._SUPPRESS_INSTRUMENTATION_KEY, "suppress_instrumentation")


def recording(adapter: str) -> bool:
    """Whether `adapter` should record what is happening here. The first call reads the settings."""
    context = CONTEXT.get()
    if context is not None and not context.enabled:
        return False
    if (values := otel.get_current()) and any(map(values.get, _SUPPRESS_KEYS)):
        return False
    settings: Settings = (state.pipeline or runtime.pipeline()).settings
    return settings.enabled and adapter not in settings.disabled_adapters


def switched_on(adapter: str) -> bool:
    """For an adapter that only carries context. It must not be what makes the settings be read."""
    return state.pipeline is None or adapter not in state.pipeline.settings.disabled_adapters


def capturing() -> bool:
    """Whether any content is captured, for an adapter to whom reading it costs something."""
    return bool((state.pipeline or runtime.pipeline()).settings.captured)


def start(span: Kind, parent: Span | None = _INHERIT, trace: Trace | None = None) -> Kind:
    """Open `span` under `parent`, else the one it names, else the current span. A root may get a `trace`."""
    if parent is _INHERIT and span.parent is not None:
        parent, span.parent = span.parent, None
    if parent is _INHERIT:
        given = CONTEXT.get()
        parent, span.context = current(), given.over(span.context) if given else span.context
    else:
        span.context = span.context or (CONTEXT.get() if parent is None else parent.context)
    is_call = isinstance(span, Generation)
    purpose = elsewhere = None
    if parent is not None and (parent.silent or type(parent) is Generation):
        parent, purpose, elsewhere = _place(parent, is_call)

    span.span_id = ids.getrandbits(64)
    span.start_ns = span.start_ns or now_ns()
    if parent is None:
        span.trace, span.pipeline = trace or elsewhere or origin.new_trace(), runtime.pipeline()
        span.under_tool = span.trace.under_tool
    else:
        span.parent, span.trace, span.pipeline = parent, parent.trace, parent.pipeline
        span.run = parent if isinstance(parent, Run) else parent.run
        span.under_tool = parent.under_tool or isinstance(parent, Tool)
    run = span.run
    if isinstance(span, Generation):
        span.sightings = foreign_spans.open_now()
        by_tool = span.under_tool if parent is None else isinstance(parent, Tool)
        span.purpose = span.purpose or purpose or ("tool" if by_tool else None)
        if run is not None:
            span.agent = span.agent or run.active_agent or run.name
            run.unread[span] = None
        elif parent is None:
            if (previous := LAST_BARE_CALL.get()) is not None:
                span.previous_call_ns = previous.start_ns
            LAST_BARE_CALL.set(span)
    elif isinstance(span, Tool):
        if run is not None and span.call_id:
            span.pipeline.unread_tools[str(span.call_id)] = span
    elif isinstance(span, Scope):
        span.purpose = span.purpose or purpose
    if span.input is not None:
        span.input = snapshot.of_input(span) if span.pipeline.settings.captured else None

    runtime.open_spans[span] = None
    if run is not None:
        run.open[span] = None
    worker.make_room()
    if span.pipeline.app is not None and not (is_call or span.silent):
        span.pipeline.begin_live(span)
    return span


def _place(parent: Span | None, is_call: bool) -> tuple[Span | None, Purpose | None, Trace | None]:
    """Past silent spans: the parent that shows, their purpose, and the trace if it is another process's."""
    purpose = trace = None
    while parent is not None:
        if is_call and isinstance(parent, Generation) and parent.fallback:
            parent.silent = True
        if not parent.silent:
            break
        if isinstance(parent, Scope | Generation):
            purpose = purpose or parent.purpose
        if parent.parent is None and parent.trace.parent_id:
            trace = parent.trace
        parent = parent.parent
    return parent, purpose, trace


def end(span: Span, error: BaseException | None = None) -> None:
    """End `span`, once. It only queues the record, as the garbage collector may be the caller."""
    if runtime.open_spans.pop(span, True):
        return  # Ended already, or inherited through a fork and so the parent's to end.
    span.ended, span.state = True, None
    span.end_ns = span.end_ns or now_ns()
    if span.run is not None:
        span.run.open.pop(span, None)
    if type(span) is Scope:
        return
    with guard("ending a span"):
        try:
            if error is not None:
                _judge(span, error)
            if isinstance(span, Run) and span.open:
                _end_leftovers(span)
            if span.output is not None:
                output, span.output = span.output, None
                if span.pipeline.settings.captured:
                    span.output = snapshot.of_output(span, output)
        finally:
            worker.submit(span.pipeline, span)


def discard(span: Span) -> None:
    """Close `span` without exporting it."""
    if not span.ended:
        span.silent = True
        end(span)


def receive(generation: Generation, chunk: bytes) -> None:
    """Note a chunk of a reply that the app has just read."""
    if generation.ended or generation.silent:
        return
    if generation.oversized:
        generation.last_read_ns = now_ns()
        return
    chunks = generation.chunks
    generation.times.append(now_ns())
    chunks.append(chunk)
    if len(chunks) >= _CHUNKS_IN_A_PIECE or len(chunk) >= _LARGE_CHUNK:
        piece = Piece(generation, chunks, generation.times)
        generation.last_read_ns = piece.times[-1]
        generation.chunks, generation.times = [], []
        worker.submit(generation.pipeline, piece)
        worker.make_room()


def abandon(generation: Generation) -> None:
    """End a stream that the app has closed or dropped, at the last chunk that it read."""
    if not generation.ended:
        _cancel(generation, sys.exception())
        generation.end_ns = max([generation.last_read_ns, *generation.times[-1:]]) if generation.idle else 0
        end(generation)


def _judge(span: Span, error: BaseException) -> None:
    if not isinstance(error, Exception) or type(error).__name__ == "CancelledError":
        _cancel(span, error)
    elif span.outcome in (None, "ok"):
        span.fail(type(error).__name__)
        if "errors" in span.pipeline.settings.captured:
            span.error_text = str(error)


def _cancel(span: Span, cause: BaseException | None) -> None:
    if span.outcome is not None:
        return
    # asyncio cancels its tasks while it handles the exception that is ending the program.
    if isinstance(cause, SystemExit) or isinstance(getattr(cause, "__context__", None), SystemExit):
        span.outcome, span.terminated_by = "incomplete", "shutdown"
    else:
        span.outcome = "cancelled"
        span.interrupted = cause is not None and not isinstance(cause, Exception | GeneratorExit)


def _end_leftovers(run: Run) -> None:
    """Work that is still going on in the background of a finished run is left to end by itself."""
    stopped = run.outcome in ("cancelled", "error", "incomplete")
    for span in reversed(list(run.open)):
        if isinstance(span, Generation) and span.idle and run.terminated_by is None:
            abandon(span)
        elif run.terminated_by is not None:
            span.outcome, span.terminated_by = "incomplete", run.terminated_by
            end(span)
        elif stopped and not isinstance(span, Generation):
            span.outcome, span.interrupted = span.outcome or "cancelled", run.interrupted
            end(span)
