"""Patches the methods that an app writes in its own subclasses, where they need never call the SDK."""

from collections.abc import Callable
from inspect import isfunction
from operator import getitem
from typing import Any

from turntrace.patching.declare import Patch, Wrap
from turntrace.patching.following import wrapper_for
from turntrace.patching.wrappers import Wrapper
from turntrace.util.diagnostics import guard
from turntrace.util.runtime import runtime


class _OwnMethod(Wrapper):
    def __reduce_ex__(self, protocol: Any) -> Any:
        """Pickle as the app's function. A class that is pickled by value may go where turntrace is not."""
        return getitem, ((self.__wrapped__,), 0)


def in_subclasses(adapter: str, base: str, is_wanted: Callable[[type], bool], *patches: Patch) -> Wrap:
    """Apply `patches` to each wanted subclass of `base` as it is defined. Their targets are method names."""

    def define(inherited: Any, subclass: Any, args: Any, kwargs: Any) -> None:
        inherited(*args, **kwargs)
        with guard(f"patching a subclass of {base}"):
            if is_wanted(subclass):
                for patch in patches:
                    _apply(patch, subclass, adapter)

    return Wrap(f"{base}.__init_subclass__", define)


def _apply(patch: Patch, subclass: type, adapter: str) -> None:
    declared = runtime.installations[adapter].adapter
    for name in str(patch.target).split(","):
        if isfunction(original := vars(subclass).get(name)) and not isinstance(original, Wrapper):
            around = wrapper_for(patch, original, adapter, declared.pauses, declared.origin)
            wrapper = _OwnMethod(original, around, enabled=lambda: _is_active(adapter))
            wrapper._self_target = f"{subclass.__module__}:{subclass.__qualname__}.{name}"
            setattr(subclass, name, wrapper)


def _is_active(adapter: str) -> bool:
    return adapter in runtime.installations and runtime.installations[adapter].active
