"""Flushes on the ways out that run no exit hooks, and keeps our SIGTERM handler out of the app's way."""

from signal import SIGTERM
from typing import Any

from turntrace.adapter import Adapter, Call, Wrap, before
from turntrace.model.finished import FlushReason
from turntrace.pipeline.worker import worker
from turntrace.process import sigterm
from turntrace.process.sigterm import handler
from turntrace.recording import lifecycle
from turntrace.util.runtime import runtime

MAX_FLUSH_SECONDS = 5.0


def _exit(leave: Any, _: None, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Shut down before `os._exit`, by which forked workers end."""
    try:
        lifecycle.shut_down_within(MAX_FLUSH_SECONDS)
    finally:
        leave(*args, **kwargs)


def _flush_for_exec(call: Call) -> None:
    """Flush before a program replaces itself. That may fail, so open spans stay open."""
    if runtime.submitted_since_exit_flush:
        worker.flush(MAX_FLUSH_SECONDS, FlushReason.EXIT)


def _hide_handler(function: Any, _: None, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Report the default: an app that finds a handler passes the signal to it, and does not end itself."""
    found = function(*args, **kwargs)
    return sigterm.DEFAULT if found is handler else found


def _set_handler(set_handler: Any, _: None, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Install ours again when the default is put back, as uvicorn does before it raises the signal again."""
    found = _hide_handler(set_handler, None, args, kwargs)
    if args[0] == SIGTERM:
        handler.wakeups.give_up()
        handler.install()
    return found


def _set_wakeup_fd(set_wakeup_fd: Any, _: None, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Let the app's event loop have the one wake-up file, and take it back afterwards."""
    found = set_wakeup_fd(*args, **kwargs)
    if args[0] == -1:
        handler.listen()
    return -1 if found in handler.wakeups.ends else found


def _close_unless_ours(close: Any, _: None, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    """Keep the wake-up pipe open: Python would go on writing to its number, whichever file has it next."""
    if not (args and handler.wakeups.owns(args[0])):
        close(*args, **kwargs)


def _close_around_ours(close_range: Any, _: None, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    """Close a range but for the wake-up pipe, at a moment when the worker has no file open."""
    low, high = args
    with worker.turn(sigterm.MAX_WAIT_SECONDS):
        for end in sorted(filter(handler.wakeups.owns, handler.wakeups.ends)):
            if low <= end < high:
                close_range(low, end)
                low = end + 1
        close_range(low, high)


ADAPTER = Adapter(
    requires=[],
    patches=[
        Wrap("os:_exit", _exit),
        before("os:execv,execve", _flush_for_exec, optional=True),
        Wrap("_signal:signal", _set_handler),
        Wrap("_signal:getsignal", _hide_handler),
        Wrap("signal:set_wakeup_fd", _set_wakeup_fd),
        Wrap("os:close", _close_unless_ours),
        Wrap("os:closerange", _close_around_ours),
    ],
)
