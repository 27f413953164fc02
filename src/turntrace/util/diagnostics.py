"""Warnings, each said once, and the one guard that keeps our errors from the app."""

import contextlib
import logging
import os
from functools import lru_cache
from types import TracebackType
from typing import Any

from turntrace.util.interruptions import is_interruption
from turntrace.util.runtime import runtime

logger = logging.getLogger("turntrace")

MAX_WARNINGS = 256


def warn_once(message: str, key: str | None = None) -> None:
    """Log `message` unless one with the same `key` (by default the message itself) was logged."""
    key = key or message
    if key not in runtime.warned and len(runtime.warned) < MAX_WARNINGS:
        runtime.warned[key] = message
        logger.warning("turntrace: %s", message)


def raise_if_interruption(error: BaseException) -> None:
    """From an `except` clause, raise `error` again if it is the app's own, such as a time limit."""
    if is_interruption(error):
        # Else it and its traceback would form a cycle. The call that it cut short would then be ended
        # by the garbage collector, where Python discards the exception of the app's next time limit.
        del error
        raise


def report(error: Exception, doing: str) -> None:
    """Say where a fault of ours happened. The error's own text may quote content, so it stays out."""
    place, frame = "", error.__traceback__
    while frame is not None:
        place = f" at {os.path.basename(frame.tb_frame.f_code.co_filename)}:{frame.tb_lineno}"
        frame = frame.tb_next
    warn_once(f"internal error while {doing}: {type(error).__name__}{place}; the app is not affected")
    if os.environ.get("TURNTRACE_DEBUG"):
        logger.warning("turntrace: traceback", exc_info=error)


def swallow(error: Exception, doing: str) -> None:
    """Do as `guard` does, from an `except` clause. On a hot path that costs nothing until it fails."""
    try:
        raise_if_interruption(error)
        report(error, doing)
    finally:
        del error  # This frame is in the traceback too.


class _Guard:
    """Swallows and reports an `Exception`. Cancellation, Ctrl-C, exit and time limits pass through."""

    __slots__ = ("doing",)

    def __init__(self, doing: str) -> None:
        self.doing = doing

    __enter__: Any = tuple  # It has nothing to do, and so needs no call in Python.

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> bool:
        if error is None or not isinstance(error, Exception) or is_interruption(error):
            return False
        report(error, self.doing)
        return True


guard = lru_cache(maxsize=512)(_Guard)


class suppress(contextlib.suppress):
    """Like `contextlib.suppress`, but the app's time limits pass: a `TimeoutError` is an `OSError` too."""

    def __exit__(self, kind: Any, error: BaseException | None, traceback: TracebackType | None) -> bool:
        return error is not None and super().__exit__(kind, error, traceback) and not is_interruption(error)
