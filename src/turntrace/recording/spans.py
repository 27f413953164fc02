"""Opening records on the caller's thread: an id, clock readings and a place in the tree."""

import sys
from typing import Any, TypeVar

from opentelemetry import context as otel

from turntrace.coexistence import foreign_spans
from turntrace.model.fingerprint import fingerprint
from turntrace.pipeline.items import Piece
from turntrace.pipeline.worker import worker
from turntrace.privacy import snapshot
from turntrace.recording import last_trace, lifecycle, units
from turntrace.recording.activation import LAST_BARE_CALL, current
from turntrace.recording.propagation import with_propagated
from turntrace.recording.replay import EXECUTION
from turntrace.records import CONTEXT, Generation, Run, Scope, Span, Tool, Trace, ids
from turntrace.settings.model import Settings
from turntrace.util.clock import now_ns
from turntrace.util.runtime import runtime

Kind = TypeVar("Kind", bound=Span)

_INHERIT: Any = object()
_CHUNKS_IN_A_PIECE = 1024
_MAX_UNCHECKED_CHUNKS = 128
_LARGE_CHUNK_BYTES = 16_384
_SUPPRESS_KEYS = (otel._SUPPRESS_INSTRUMENTATION_KEY, "suppress_instrumentation")


def recording(adapter: str) -> bool:
    """Return whether `adapter` should record what is happening here. The first call reads the settings."""
    context = CONTEXT.get()
    if context is not None and not context.enabled:
        return False
    if (values := otel.get_current()) and any(map(values.get, _SUPPRESS_KEYS)):
        return False
    settings: Settings = (runtime.pipeline or lifecycle.pipeline()).settings
    return settings.enabled and adapter not in settings.disabled_adapters


def switched_on(adapter: str) -> bool:
    """Return whether `adapter` is on, without causing the settings to be read."""
    return runtime.pipeline is None or adapter not in runtime.pipeline.settings.disabled_adapters


def capturing() -> bool:
    """Return whether any content is captured, for an adapter to whom reading it costs something."""
    return bool((runtime.pipeline or lifecycle.pipeline()).settings.captured)


def start(record: Kind, parent: Span | None = _INHERIT, trace: Trace | None = None) -> Kind:
    """Open `record` under `parent`, else the one it names, else the current span. A root may get `trace`."""
    # Caches are cold here, so each call, `isinstance` and write to a record costs up to a microsecond.
    span: Span = record
    if parent is _INHERIT and span.parent is not None:
        parent, span.parent = span.parent, None
    if parent is _INHERIT:
        parent = current()
        if given := CONTEXT.get():
            span.context = given.over(span.context)
        if "langfuse" in sys.modules:
            span.context = with_propagated(span.context)
    else:
        span.context = span.context or (CONTEXT.get() if parent is None else parent.context)
    elsewhere = None
    if parent is not None and (parent.silent or type(parent) is Generation):
        parent, elsewhere = _place(parent, span)

    span.span_id = ids.getrandbits(64)
    span.start_ns = span.start_ns or now_ns()
    if parent is None:
        run, pipeline = span.run, runtime.pipeline or lifecycle.pipeline()
        span.pipeline = pipeline
        span.trace = trace or units.trace_for(span, elsewhere)
        span.under_tool = span.trace.under_tool
        if type(span) is not Scope:
            last_trace.note(span)
    else:
        run, pipeline = parent if isinstance(parent, Run) else parent.run, parent.pipeline
        span.parent, span.trace, span.pipeline, span.run = parent, parent.trace, pipeline, run
        if parent.under_tool or type(parent) is Tool:
            span.under_tool = True
    if (execution := EXECUTION.get()) is not None and type(span) is not Scope:
        execution.adopt(span)
    if type(span) is Generation:
        if others := foreign_spans.open_now():
            span.foreign_spans = others
        if span.under_tool and (parent is None or type(parent) is Tool):
            span.purpose = span.purpose or "tool"
        if run is not None:
            span.agent = span.agent or run.active_agent or run.name
            run.unread[span] = None
        elif type(parent) is not Tool:
            if (previous := LAST_BARE_CALL.get()) is not None:
                span.previous_call_ns = previous.start_ns
            LAST_BARE_CALL.set(span)
    else:
        span.app_context = otel.get_current()
        if type(span) is Tool:
            if span.input_print is None and pipeline.settings.findings:
                span.input_print = fingerprint(span.input)
            if run is not None and span.call_id:
                pipeline.unread_tools[str(span.call_id)] = span
        elif run is None and type(span) is Run and (previous := LAST_BARE_CALL.get()) is not None:
            span.previous_call_ns = previous.start_ns
    if span.input is not None:
        span.input = snapshot.of_input(span) if pipeline.settings.captured else None

    runtime.open_spans[span] = None
    if run is not None:
        run.open[span] = None
    worker.make_room()
    if pipeline.live and not (type(span) is Generation or span.silent):
        pipeline.begin_live(span)
    return record


def _place(parent: Span | None, span: Span) -> tuple[Span | None, Trace | None]:
    """Return the nearest exported ancestor and any remote trace. Silent spans pass their purpose on."""
    trace = None
    while parent is not None:
        if isinstance(span, Generation) and isinstance(parent, Generation) and parent.fallback:
            parent.silent = "superseded"
            span.named_model = request.model if (request := parent.request) else None
        if not parent.silent:
            break
        if isinstance(parent, (Scope, Generation)) and isinstance(span, (Scope, Generation)):
            span.purpose = span.purpose or parent.purpose
        if parent.parent is None and parent.trace.parent_id:
            trace = parent.trace
        parent = parent.parent
    return parent, trace


def receive(generation: Generation, chunk: bytes) -> int:
    """Note a chunk that the app has just read. Return how many more chunks may be appended unchecked."""
    exchange = generation.exchange
    if generation.ended or generation.silent:
        return 0
    if exchange.oversized or exchange.is_file:
        exchange.last_read_ns = now_ns()
        return 0
    chunks = exchange.chunks
    exchange.times.append(now_ns())
    chunks.append(chunk)
    if len(chunk) < _LARGE_CHUNK_BYTES and len(chunks) < _CHUNKS_IN_A_PIECE:
        return min(len(chunks), _MAX_UNCHECKED_CHUNKS)  # No more than it has had of small ones.
    piece = Piece(generation, chunks, exchange.times)
    exchange.last_read_ns = piece.times[-1]
    exchange.chunks, exchange.times = [], []
    worker.submit(generation.pipeline, piece)
    worker.make_room()
    return 0
