"""Ways out of a process that run no exit hooks."""

from typing import Any

from turntrace.adapter import Adapter, Wrap
from turntrace.diagnostics import guard
from turntrace.pipeline.worker import worker
from turntrace.process import sigterm
from turntrace.tracing import lifecycle

_LONGEST_WAIT = 5.0


def _exit(leave: Any, _: None, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """How forked workers end."""
    try:
        lifecycle.shut_down_within(_LONGEST_WAIT)
    finally:
        leave(*args, **kwargs)


async def _uvicorn_shutdown(drain: Any, server: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    """Having drained, uvicorn puts back the handler that it found and raises the signal again."""
    await drain(*args, **kwargs)
    if getattr(server, "_captured_signals", None) and not sigterm.installed:
        with guard("flushing after the server drained"):
            worker.flush(sigterm.LONGEST_WAIT)


ADAPTER = Adapter(
    requires=["uvicorn"],
    patches=[
        Wrap("os:_exit", _exit),
        Wrap("uvicorn.server:Server.shutdown", _uvicorn_shutdown, optional=True),
    ],
)
