"""Notes which of other tracers' spans are open as a model call starts."""

import sys
from collections import deque
from contextvars import ContextVar
from itertools import islice
from typing import Any

from turntrace.model import keys

MAX_OPEN_SPANS = 8
# Some tracers never make their span current, so it is noted in the context that started it.
_here: ContextVar[tuple[Any, ...]] = ContextVar("turntrace.foreign_spans", default=())
# For an async call, LangChain runs these tracers' handlers in a copy of the context.
HANDLERS = LANGFUSE_SCOPE, _OPENINFERENCE = "langfuse-sdk", "openinference.instrumentation.langchain"
_elsewhere: deque[Any] = deque(maxlen=4096)


def note(span: Any) -> None:
    scope = span.instrumentation_scope.name if span.is_recording() else "turntrace"
    if scope == "turntrace":
        return
    _here.set((*_still_open(_here.get())[-MAX_OPEN_SPANS:], span))
    if (scope == LANGFUSE_SCOPE and not _in_event_loop()) or (
        scope == _OPENINFERENCE and "Chat" in span.name
    ):
        while _elsewhere and _elsewhere[0].end_time is not None:
            _elsewhere.popleft()
        _elsewhere.append(span)


def open_now() -> tuple[Any, ...]:
    """Return other tracers' open spans, innermost last. The worker decides which record the same call."""
    here = _here.get()
    if "opentelemetry.sdk.trace" in sys.modules:
        # A span may be started in one task, and made current in another.
        span = sys.modules["opentelemetry.trace"].get_current_span()
        scope = getattr(span, "instrumentation_scope", None)
        if scope is not None and scope.name != "turntrace" and span not in here:
            here = (*here, span)
    if _elsewhere and _in_event_loop():
        calls = (
            span
            for span in reversed(tuple(_elsewhere))
            if span.end_time is None
            and span.attributes.get(keys.OBSERVATION_TYPE, "generation") == "generation"
        )
        return (*reversed([*islice(calls, MAX_OPEN_SPANS)]), *_still_open(here))
    return here and _still_open(here)


def _still_open(spans: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(span for span in spans if span.end_time is None)


def _in_event_loop() -> bool:
    return "asyncio" in sys.modules and sys.modules["asyncio"]._get_running_loop() is not None
