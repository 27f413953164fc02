"""A child process or thread keeps its starter's restrictions, and a tool's process joins the tool's trace."""

import os
import shlex
import sys
from functools import partial
from typing import Any

from turntrace.adapter import Adapter, Call, Wrap, before, current, enclosing
from turntrace.model.blocks import Block, Entries, Entry
from turntrace.recording import origin, restrictions
from turntrace.recording.activation import within
from turntrace.recording.spans import switched_on
from turntrace.records import CONTEXT, Tool
from turntrace.util.diagnostics import guard

# A pool's worker outlives the run that happened to start it, so it is started outside that run.
_POOLS = ("multiprocessing.pool", "multiprocessing.managers", "concurrent.futures.process")
# Each of their tasks brings its own restrictions.
_THREAD_POOLS = ("concurrent.futures.thread", *_POOLS)
# Their tasks carry nothing, so their workers keep the restrictions.
_OTHER_POOLS = ("joblib.externals.loky.process_executor", "loky.process_executor", "pebble.pool.process")


def _carrier() -> dict[str, str] | None:
    """Return the headers by which a child joins the trace, if a tool is starting it."""
    span = current()
    if span is None or not switched_on("children"):
        return None
    return origin.carrier_of(span) if enclosing(Tool) or span.trace.under_tool else None


def _popen(call: Call) -> None:
    added, own = restrictions.as_environment(), call.arg("env")
    if own is None and (carrier := _carrier()):
        added |= origin.as_environment(carrier)
    if added:
        call.replace("env", {**(os.environ if own is None else own), **added})


def _system(call: Call) -> None:
    """Set the variables in the shell, as `os.system` takes no environment."""
    command = call.args[0] if call.args else call.arg("command")
    if isinstance(command, str | bytes | os.PathLike) and (limits := restrictions.as_environment()):
        setting = "export {}; " if os.name == "posix" else 'set "{}" & '
        prefix = "".join(setting.format(shlex.quote(f"{name}={text}")) for name, text in limits.items())
        call.args, call.kwargs = (prefix + os.fsdecode(command),), {}


def _start_thread(call: Call) -> None:
    """Give a thread the restrictions of its starter, but no label: it may go on to serve other users."""
    thread, context = call.instance, CONTEXT.get()
    if context is not None and context.is_restricted:
        module = getattr(getattr(thread, "_target", None), "__module__", None) or type(thread).__module__
        inherits = getattr(sys.flags, "thread_inherit_context", False)
        if not (inherits or module in _THREAD_POOLS or module.startswith("turntrace.")):
            thread.run = partial(_run_restricted, thread, thread.run, _without_labels())


def _without_labels() -> Entries:
    """Return the blocks in force, for a thread to inherit, and then one that hides their labels."""
    limits = restrictions.in_force()
    last = Block(lambda outer: limits)
    last.ended = True  # The others say whether the restrictions still last.
    inherited, own = CONTEXT.inherited_and_own()
    return (*(Entry(block, None) for block, _ in (*inherited, *own)), Entry(last, None))


def _run_restricted(thread: Any, run: Any, blocks: Entries) -> None:
    vars(thread).pop("run", None)  # It refers to the thread, which would then wait for a collection.
    CONTEXT.variable.set(blocks)
    run()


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
        before("subprocess:Popen.__init__", _popen, always=True),
        before("os:system", _system, always=True),
        before("threading:Thread.start", _start_thread, always=True),
        Wrap("multiprocessing.process:BaseProcess.start", _start_process, always=True),
    ],
)
