"""Decorates a function so that frameworks still see its signature, and which kind of function it is."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

import wrapt

Function = TypeVar("Function", bound=Callable[..., Any])


def is_decoratable(value: object) -> bool:
    """Tell what a decorator without brackets is given from a name. A `classmethod` cannot be called."""
    return callable(value) or isinstance(value, classmethod)


def decorated(function: Function, around: Callable[[Any, Any, Any, Any], Any]) -> Function:
    """Return `function` inside the wrapt wrapper `around`, which gives a coroutine for a coroutine."""
    if isinstance(function, staticmethod | classmethod):
        return cast(Function, type(function)(decorated(function.__func__, around)))
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        return cast(Function, wrapt.FunctionWrapper(function, around))

    def call(*args: Any, **kwargs: Any) -> Any:
        return around(function, None, args, kwargs)

    async def call_and_await(*args: Any, **kwargs: Any) -> Any:
        return await around(function, None, args, kwargs)

    chosen = call_and_await if inspect.iscoroutinefunction(function) else call
    return cast(Function, functools.wraps(function)(chosen))
