"""wrapt's function wrappers refuse to be pickled or copied. These allow it, as the originals did."""

import functools
import inspect
import pkgutil
from collections.abc import Callable
from copy import deepcopy
from typing import Any

from wrapt import BoundFunctionWrapper, FunctionWrapper


def plain_method(original: Any, around: Callable[..., Any], enabled: object) -> Any:
    """Return a function that calls the wrapt wrapper `around` in the place of the method `original`."""

    def call(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        bound = original.__get__(self, type(self))
        return around(bound, self, args, kwargs) if enabled else bound(*args, **kwargs)

    # Servers tell an app from a factory by calling it with no arguments, which must raise at once.
    async def call_asgi(self: Any, scope: Any, receive: Any, send: Any) -> Any:
        bound, args = original.__get__(self, type(self)), (scope, receive, send)
        return await (around(bound, self, args, {}) if enabled else bound(*args))

    return functools.wraps(original)(call_asgi if inspect.iscoroutinefunction(original) else call)


def next_subclass_hook(owner: Any) -> Any:
    """Return an `__init_subclass__` for `owner` that acts as if it had none.

    The inherited one will not do. Which hook comes next depends on each subclass's other bases, and wrapt
    gives no class to the wrapper of a hook written in C, as `Generic`'s is from Python 3.12.
    """
    return classmethod(lambda subclass, /, **options: super(owner, subclass).__init_subclass__(**options))


class _Bound(BoundFunctionWrapper):  # type: ignore[type-arg]
    def __reduce_ex__(self, protocol: Any) -> Any:
        parent: Any = self._self_parent
        if self._self_instance is None:
            return parent.__reduce_ex__(protocol)
        return getattr, (self._self_instance, parent._self_target.rpartition(".")[2])

    def __copy__(self) -> Any:
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        rebuild, arguments = self.__reduce_ex__(0)
        return rebuild(*deepcopy(arguments, memo))


class Wrapper(FunctionWrapper):  # type: ignore[type-arg]
    __bound_function_wrapper__ = _Bound
    _self_target: str  # As `module:Class.method`.

    def __reduce_ex__(self, protocol: Any) -> Any:
        return pkgutil.resolve_name, (self._self_target,)

    def __copy__(self) -> Any:
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return self
