"""Notes which of other tracers' spans are open as a model call starts."""

import sys
from collections import deque
from contextvars import ContextVar
from typing import Any

_MOST = 8
# Some tracers never make their span current, so it is noted in the context that started it.
_here: ContextVar[tuple[Any, ...]] = ContextVar("turntrace.sightings", default=())
# LangChain runs Langfuse's handler for an async call on another thread, in a copy of the context.
_off_loop: deque[Any] = deque(maxlen=4096)


def note(span: Any) -> None:
    scope = span.instrumentation_scope.name if span.is_recording() else "turntrace"
    if scope == "turntrace":
        return
    _here.set((*_still_open(_here.get())[-_MOST:], span))
    if scope == "langfuse-sdk" and not _in_event_loop():
        while _off_loop and _off_loop[0].end_time is not None:
            _off_loop.popleft()
        _off_loop.append(span)


def open_now() -> tuple[Any, ...]:
    """Innermost last. The worker decides which of them record the same call."""
    here = _here.get()
    if "opentelemetry.sdk.trace" in sys.modules:
        # A span may be started in one task, and made current in another.
        span = sys.modules["opentelemetry.trace"].get_current_span()
        scope = getattr(span, "instrumentation_scope", None)
        if scope is not None and scope.name != "turntrace" and span not in here:
            here = (*here, span)
    if _off_loop and _in_event_loop():
        return (*_still_open(tuple(_off_loop))[-_MOST:], *_still_open(here))
    return here and _still_open(here)


def _still_open(spans: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(span for span in spans if span.end_time is None)


def _in_event_loop() -> bool:
    return "asyncio" in sys.modules and sys.modules["asyncio"]._get_running_loop() is not None
