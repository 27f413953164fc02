"""Ways out of a process that run no exit hooks."""

from typing import Any

from turntrace.adapter import Adapter, Wrap
from turntrace.pipeline.worker import worker
from turntrace.process import sigterm
from turntrace.recording import lifecycle
from turntrace.recording.spans import switched_on
from turntrace.util.diagnostics import guard

_LONGEST_WAIT = 5.0


def _exit(leave: Any, _: None, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """How forked workers end."""
    try:
        if switched_on("exit"):
            lifecycle.shut_down_within(_LONGEST_WAIT)
    finally:
        leave(*args, **kwargs)


def _exec(replace: Any, _: None, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """How programs restart themselves. It may fail, so open spans stay open."""
    if worker.used and switched_on("exit"):
        with guard("flushing before an exec"):
            worker.flush(_LONGEST_WAIT, exiting=True)
    return replace(*args, **kwargs)


ADAPTER = Adapter(
    requires=[],
    patches=[
        Wrap("os:_exit", _exit),
        Wrap("os:execv", _exec, optional=True),
        Wrap("os:execve", _exec, optional=True),
        Wrap("_signal:signal", sigterm.replaced),
        Wrap("_signal:getsignal", sigterm.hidden),
        Wrap("signal:set_wakeup_fd", sigterm.lent),
        Wrap("os:close", sigterm.close_unless_ours),
        Wrap("os:closerange", sigterm.close_around_ours),
    ],
)
