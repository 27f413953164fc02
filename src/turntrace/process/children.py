"""A process that a tool starts joins that tool's trace, through its copy of the environment."""

import os
from typing import Any

from turntrace.adapter import Adapter, Call, Wrap, current, enclosing
from turntrace.diagnostics import guard
from turntrace.process.handover import within
from turntrace.records import Tool
from turntrace.tracing import origin
from turntrace.tracing.spans import switched_on

_POOL_MODULES = ("multiprocessing.pool", "multiprocessing.managers", "concurrent.futures.process")


def _carrier() -> dict[str, str] | None:
    span = current()
    if span is None or not switched_on("children"):
        return None
    return origin.carrier_of(span) if enclosing(Tool) or span.trace.under_tool else None


def _popen(initialise: Any, process: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    call = Call(initialise, process, args, kwargs)
    with guard("handing a child process its context"):
        if current() is not None and call.arg("env") is None and (carrier := _carrier()):
            call.replace("env", {**os.environ, **origin.as_environment(carrier)})
    return initialise(*call.args, **call.kwargs)


class _Joining:
    """Travels in a pickled `Process`, and takes effect as the child loads it."""

    def __init__(self, carrier: dict[str, str]) -> None:
        self.carrier = carrier

    def __reduce__(self) -> tuple[Any, ...]:
        return origin.join_process, (self.carrier,)


def _start_process(start: Any, process: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    # A pool's worker outlives the run that happened to start it, so it is forked outside that run.
    if getattr(getattr(process, "_target", None), "__module__", None) in _POOL_MODULES:
        with within(None, None):
            return start(*args, **kwargs)
    with guard("handing a child process its context"):
        if carrier := _carrier():
            process._turntrace = _Joining(carrier)
    try:
        return start(*args, **kwargs)
    finally:
        vars(process).pop("_turntrace", None)


ADAPTER = Adapter(
    requires=[],
    patches=[
        Wrap("subprocess:Popen.__init__", _popen),
        Wrap("multiprocessing.process:BaseProcess.start", _start_process),
    ],
)
