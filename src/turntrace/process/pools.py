"""Thread and process pools: each task runs in the context that it was submitted from."""

from collections.abc import Callable
from contextvars import Context
from functools import lru_cache, partial
from types import BuiltinMethodType
from typing import Any

from turntrace.adapter import Adapter, Wrap
from turntrace.process.handover import for_process
from turntrace.recording.activation import for_thread


@lru_cache(maxsize=32)
def _carry_for(pool: type, usual: Callable[..., Any]) -> Callable[..., Any] | None:
    """Return how to carry a task for `pool`. `ThreadPool` shares its methods with the process pool."""
    names = {kind.__name__ for kind in pool.__mro__}
    if "InterpreterPoolExecutor" in names:
        return None  # It would have to pickle our wrapper.
    return for_thread if "ThreadPool" in names else usual


def _brings_its_context(task: Any) -> bool:
    """Return whether `task` runs in a `Context` of its own, as those of `asyncio.to_thread` do."""
    task = task.func if type(task) is partial else task
    return type(task) is BuiltinMethodType and type(task.__self__) is Context


def _submit(carry: Any, submit: Any, pool: Any, args: tuple[Any, ...], kwargs: Any) -> Any:
    carry = _carry_for(pool.__class__, carry)
    if carry is None or (carry is for_thread and args and _brings_its_context(args[0])):
        return submit(*args, **kwargs)
    if args:
        return submit(carry(args[0]), *args[1:], **kwargs)
    if "func" in kwargs:
        kwargs = {**kwargs, "func": carry(kwargs["func"])}
    return submit(**kwargs)


ADAPTER = Adapter(
    requires=[],
    patches=[
        Wrap("concurrent.futures.thread:ThreadPoolExecutor.submit", partial(_submit, for_thread), hot=True),
        Wrap("concurrent.futures.process:ProcessPoolExecutor.submit", partial(_submit, for_process)),
        # `_map_async` serves map, starmap and their async forms, and `apply_async` serves apply.
        Wrap(
            "multiprocessing.pool:Pool.apply_async,_map_async,imap,imap_unordered",
            partial(_submit, for_process),
        ),
    ],
)
