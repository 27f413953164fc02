"""Tells an exception that the app aimed at its own thread, such as a time limit, from a fault of ours."""

import _signal  # type: ignore[import-not-found]
from contextvars import ContextVar
from functools import partial
from itertools import pairwise
from types import FrameType, TracebackType
from typing import Any

# Set by `threads.start_thread`. A context variable, unlike a thread-local, also tells greenlets apart.
ON_OUR_THREAD = ContextVar("turntrace.on_our_thread", default=False)


def is_interruption(error: BaseException) -> bool:
    """Return whether a signal handler, a greenlet's timer or a watchdog thread raised `error` here."""
    entries, entry = [], error.__traceback__
    while entry is not None:
        entries.append(entry)
        entry = entry.tb_next
    if not entries or ON_OUR_THREAD.get():
        return False
    frames = [entry.tb_frame for entry in entries]
    return (
        any(_package(frame) != "turntrace" and _handles_signal(frame, at) for at, frame in pairwise(frames))
        or (_package(frames[-1]) in ("gevent", "eventlet") and "switch" in frames[-1].f_code.co_name)
        or _is_set_by_watchdog(error, entries[-1])
    )


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def _handles_signal(frame: FrameType, interrupted: FrameType) -> bool:
    """Check both signs, as a handler may have deleted its arguments or put another in its place."""
    values = list(frame.f_locals.values())
    values += [item for value in values if type(value) is tuple for item in value[-2:]]
    if any(value is interrupted and type(before) is int for before, value in pairwise(values)):
        return True
    return any(_code_of(_signal.getsignal(number)) is frame.f_code for number in _signal.valid_signals())


def _code_of(handler: Any) -> object:
    while isinstance(handler, partial):
        handler = handler.func
    return getattr(handler, "__code__", None) or getattr(type(handler).__call__, "__code__", None)


def _is_set_by_watchdog(error: BaseException, last: TracebackType) -> bool:
    """`PyThreadState_SetAsyncExc` raises a bare class, at an instruction that is no `raise`."""
    name = type(error).__name__
    if error.args or not ("Timeout" in name or "TimeLimit" in name):
        return False
    from opcode import opname

    return opname[last.tb_frame.f_code.co_code[last.tb_lasti]] != "RAISE_VARARGS"
