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
    base_name = base.partition(":")[2]

    def define(inherited: Any, _: Any, args: Any, kwargs: Any) -> None:
        subclass = inherited.__self__  # wrapt does not pass it if the hook is `object`'s.
        if inherited.__qualname__.partition(".")[0] != base_name:
            # The base has no hook of its own, and which comes next depends on the subclass's other bases.
            owner = next(kind for kind in subclass.__mro__ if f"{kind.__module__}:{kind.__name__}" == base)
            inherited = super(owner, subclass).__init_subclass__
        inherited(*args, **kwargs)
        with guard(f"patching a subclass of {base_name}"):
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
