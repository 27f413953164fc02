"""`with agents.trace(name)` is a unit. The SDK opens a run's own trace without `with`."""

import sys
from typing import Any
from weakref import WeakKeyDictionary

from turntrace.adapter import Call, Patch, Unit, Wrap, expect_trace, guard, unit

_names: WeakKeyDictionary[Any, str] = WeakKeyDictionary()  # A trace forgets its name if the SDK's are off.
_units: WeakKeyDictionary[Any, Unit] = WeakKeyDictionary()


def note_name(call: Call, trace: Any) -> None:
    _names[trace] = str(call.arg("name"))


def _enter(enter: Any, trace: Any, args: Any, kwargs: Any) -> Any:
    entered = enter(*args, **kwargs)
    with guard("beginning a workflow's unit"):
        if isinstance(made := unit(_names.get(trace) or trace.name, "openai-agents"), Unit):
            made.title, _units[trace] = made.name, made
            made.enter(sys._getframe(1))
    return entered


def _exit(leave: Any, trace: Any, args: Any, kwargs: Any) -> Any:
    with guard("ending a workflow's unit"):
        if (made := _units.pop(trace, None)) is not None:
            made.__exit__(*args)
    return leave(*args, **kwargs)


PATCHES: list[Patch | Wrap] = [
    *(
        Wrap(f"agents.tracing.traces:{kind}.{method}", wrapper)
        for kind in ("TraceImpl", "NoOpTrace")
        for method, wrapper in (("__enter__", _enter), ("__exit__", _exit))
    ),
    # Its run begins in a task of its own.
    Patch("agents.run:AgentRunner.run_streamed", lambda call: expect_trace()),
]
