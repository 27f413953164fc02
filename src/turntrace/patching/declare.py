"""What an adapter declares: where to patch, and how to read a call."""

import inspect
from collections.abc import Callable, Sequence
from types import MethodType
from typing import Any

from msgspec import Struct
from wrapt import PartialCallableObjectProxy

from turntrace.model.origin import ContentOrigin
from turntrace.records import Span

_positions: dict[object, dict[str, int]] = {}


class Call(Struct, eq=False):
    """One call of a patched function. `instance` is `self`, or None for a plain function."""

    function: Callable[..., Any]
    instance: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def arg(self, name: str, default: Any = None) -> Any:
        """Return the argument `name`, whether it was passed by position or by keyword."""
        if name in self.kwargs:
            return self.kwargs[name]
        position = self._position(name)
        return default if position is None else self.args[position]

    def replace(self, name: str, value: Any) -> None:
        """Pass the original function `value` for the argument `name`."""
        position = self._position(name)
        if position is None:
            self.kwargs = {**self.kwargs, name: value}
        else:
            self.args = (*self.args[:position], value, *self.args[position + 1 :])

    def _position(self, name: str) -> int | None:
        if not self.args:
            return None
        # Bound methods are made anew for each call, and must not keep their instance alive.
        key = (self.function.__module__, self.function.__qualname__)
        if key not in _positions:
            function = self.function
            # A call such as `Class.method(self)`. wrapt 1 leaves `self` in the signature, but not in `args`.
            if type(function) is PartialCallableObjectProxy:
                function = MethodType(function.__wrapped__, self.instance)
            parameters = inspect.signature(function).parameters.values()
            _positions[key] = {
                each.name: index for index, each in enumerate(parameters) if each.kind < each.VAR_POSITIONAL
            }
        position = _positions[key].get(name)
        return position if position is not None and position < len(self.args) else None


class Patch(Struct, frozen=True):
    """Records a span around a function, coroutine, generator or context manager, sync or async.

    `target` is `module:Class.method`, or `module:Class.run,arun` for several methods that must all exist.
    Where versions differ it is a tuple of these. All that exist are patched, and one method must exist.
    Each reader is guarded, and the original is called exactly once whatever they do.
    """

    target: str | tuple[str, ...]
    # Returns the record to open, or None to let the call pass untraced.
    start: Callable[[Call], Span | None]
    # Gets the result: a return value, or what a context manager gave, just before it exits.
    finish: Callable[[Any, Any], None] | None = None
    # Gets each item of a generator, or what a context manager gave, as it is entered.
    each: Callable[[Any, Any], None] | None = None
    # Gets an exception before the core judges it, and may set the outcome.
    raised: Callable[[Any, BaseException], None] | None = None
    # What a plain function returns is a value, even if it is a generator or a context manager.
    opaque: bool = False
    # It may do part of its work and return a generator for the rest, even if it is a coroutine.
    ends_in_stream: bool = False
    # An async context manager's body is the app's code, and may yield: the span is not current in it.
    leaves_body: bool = False
    # A cheap way past calls that are never recorded. It gets `self`, or else the keyword arguments, and
    # must not raise.
    only: Callable[[Any], bool] | None = None
    optional: bool = False  # Only some supported versions have the target.


class Wrap(Struct, frozen=True):
    """A bare wrapt wrapper, for transports and for carrying context. It does its own guarding."""

    target: str | tuple[str, ...]
    wrapper: Callable[[Any, Any, tuple[Any, ...], dict[str, Any]], Any]
    optional: bool = False
    # It carries privacy or an off switch onwards, so it runs even if `TURNTRACE_DISABLE` names its adapter.
    always: bool = False
    # A method that every request calls gets a plain function, as binding wrapt's proxy takes microseconds.
    # If it is a coroutine, it must take ASGI's three arguments.
    hot: bool = False


class Adapter(Struct, frozen=True, kw_only=True):
    """The patches for one SDK or library. They are applied as its modules are imported."""

    # Distributions, as `name>=oldest supported`. With none of them installed, a package that only
    # shares the import name is left alone in silence.
    requires: Sequence[str]
    patches: Sequence[Patch | Wrap]
    # Where its SDK's content comes from. Without it, content shows only under `full-debug`.
    origin: ContentOrigin | None = None
    pauses: Sequence[str] = ()  # Class names of the exceptions by which the SDK waits for a human.
