"""`turntrace.step` and `turntrace.tool`: a span around a block or a function."""

import inspect
import sys
from collections.abc import Callable
from contextlib import ExitStack
from types import FrameType
from typing import Any, NamedTuple, overload

from turntrace.adapter import AS_LABELLED, Activation, Call, Patch, join_loop, keep_output, wrapper_for
from turntrace.api.checks import is_recording
from turntrace.api.decorating import Function, decorated, is_decoratable
from turntrace.api.trace_ids import trace_id
from turntrace.model.blocks import task_or_thread
from turntrace.recording import ending, spans
from turntrace.recording.activation import current
from turntrace.records import Span, Step, Tool
from turntrace.util.diagnostics import guard, suppress


class Entered(NamedTuple):
    id: str | None  # Of the trace, or None if nothing is being traced.


class SpanBlock:
    """A `with` or `async with` block, or a decorator. Many tasks and threads may be inside one at once."""

    def __init__(self, name: object, make: Callable[[str], Span | None]) -> None:
        self._name, self._make = name, make
        self._stays: list[tuple[object, ExitStack]] = []

    def __enter__(self) -> Entered:
        stay, caller = ExitStack(), sys._getframe(1)
        if caller.f_code is SpanBlock.__aenter__.__code__:
            caller = sys._getframe(2)
        self._stays.append((task_or_thread(), stay))
        with guard("entering a block"):
            return Entered(self._begin(stay, caller))
        return Entered(None)

    def __exit__(self, *exception: Any) -> None:
        # Another thread may take a generator's last step.
        me, stays = task_or_thread(), self._stays[::-1]
        found = next((each for each in stays if each[0] == me), stays[0])
        self._stays.remove(found)
        found[1].__exit__(*exception)

    async def __aenter__(self) -> Entered:
        return self.__enter__()

    async def __aexit__(self, *exception: Any) -> None:
        self.__exit__(*exception)

    def __call__(self, function: Function) -> Function:
        return decorated(function, self._wrapper(function))

    def _begin(self, stay: ExitStack, caller: FrameType) -> str | None:
        if not is_recording():
            return None
        if (span := self._make(str(self._name or caller.f_code.co_name))) is not None:
            spans.start(span)
            stay.push(lambda kind, error, traceback: ending.end(span, error))
            stay.enter_context(Activation(span))
        return trace_id()

    def _name_for(self, function: Callable[..., Any]) -> str:
        return str(self._name or getattr(function, "__name__", type(function).__name__))

    def _wrapper(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def start(call: Call) -> Span | None:
            if (span := self._make(self._name_for(function))) is not None and spans.capturing():
                span.input = _arguments_of(call)
            return span

        traced = wrapper_for(Patch("", start, keep_output), function, "api", (), AS_LABELLED)
        return lambda wrapped, instance, args, kwargs: (
            traced(wrapped, instance, args, kwargs) if is_recording() else wrapped(*args, **kwargs)
        )


def _arguments_of(call: Call) -> dict[str, Any] | None:
    with suppress(TypeError, ValueError):  # The call itself is about to say what is wrong with them.
        given = inspect.signature(call.function).bind(*call.args, **call.kwargs).arguments
        return {name: value for name, value in given.items() if name not in ("self", "cls")}
    return None


def _new_tool(name: str) -> Tool | None:
    above = current()
    if isinstance(above, Tool) and above.name == name and above.state is not _new_tool:
        return None  # The function is also an SDK's tool, and has that span.
    made = Tool(name=name, declared=True, state=_new_tool)
    join_loop(made, name.__eq__)
    return made


@overload
def step(name: str | None = None) -> SpanBlock: ...
@overload
def step(name: Function) -> Function: ...
def step(name: Any = None) -> Any:
    """Record a block or a function as a step. The name defaults to the function's."""
    return step()(name) if is_decoratable(name) else SpanBlock(name, lambda text: Step(name=text))


@overload
def tool(name: str | None = None) -> SpanBlock: ...
@overload
def tool(name: Function) -> Function: ...
def tool(name: Any = None) -> Any:
    """Record a block or a function as a tool call. The name defaults to the function's."""
    return tool()(name) if is_decoratable(name) else SpanBlock(name, _new_tool)
