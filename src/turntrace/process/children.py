"""A child process keeps its starter's restrictions, and one that a tool starts joins that tool's trace."""

import os
from typing import Any

from turntrace.adapter import Adapter, Call, Wrap, current, enclosing
from turntrace.diagnostics import guard
from turntrace.process.handover import within
from turntrace.records import Tool
from turntrace.tracing import origin, restrictions
from turntrace.tracing.spans import switched_on

# A pool's worker outlives the run that happened to start it, so it is started outside that run.
_POOLS = ("multiprocessing.pool", "multiprocessing.managers", "concurrent.futures.process")
# Their tasks carry nothing, so their workers keep the restrictions.
_OTHER_POOLS = ("joblib.externals.loky.process_executor", "loky.process_executor", "pebble.pool.process")


def _carrier() -> dict[str, str] | None:
    span = current()
    if span is None or not switched_on("children"):
        return None
    return origin.carrier_of(span) if enclosing(Tool) or span.trace.under_tool else None


def _popen(initialise: Any, process: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    call = Call(initialise, process, args, kwargs)
    with guard("handing a child process its context"):
        added, own = restrictions.as_environment(), call.arg("env")
        if own is None and (carrier := _carrier()):
            added |= origin.as_environment(carrier)
        if added:
            call.replace("env", {**(os.environ if own is None else own), **added})
    return initialise(*call.args, **call.kwargs)


class _Joining:
    """Travels in a pickled `Process`, and takes effect as the child loads it."""

    def __init__(self, carrier: dict[str, str] | None, limits: dict[str, str]) -> None:
        self.carrier, self.limits = carrier, limits

    def __reduce__(self) -> tuple[Any, ...]:
        return _join, (self.carrier, self.limits)


def _join(carrier: dict[str, str] | None, limits: dict[str, str]) -> None:
    restrictions.impose(limits)
    if carrier:
        origin.join_process(carrier)


def _start_process(start: Any, process: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    module = getattr(getattr(process, "_target", None), "__module__", None)
    if module in _POOLS:
        with within(None, None):
            return start(*args, **kwargs)
    if module in _OTHER_POOLS:
        with within(None, restrictions.in_force()):
            return _start_joined(start, process, args, kwargs)
    return _start_joined(start, process, args, kwargs)


def _start_joined(start: Any, process: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    with guard("handing a child process its context"):
        carrier, limits = _carrier(), restrictions.as_environment()
        if carrier or limits:
            process._turntrace = _Joining(carrier, limits)
    try:
        return start(*args, **kwargs)
    finally:
        vars(process).pop("_turntrace", None)


ADAPTER = Adapter(
    requires=[],
    patches=[
        Wrap("subprocess:Popen.__init__", _popen, always=True),
        Wrap("multiprocessing.process:BaseProcess.start", _start_process, always=True),
    ],
)
