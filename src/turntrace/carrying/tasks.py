"""New tasks and threads get the blocks that are in force."""

from contextvars import Context
from functools import partial
from types import BuiltinMethodType
from typing import Any

from turntrace.adapter import Wrap
from turntrace.carrying.queues import waits_for_item
from turntrace.records import CONTEXT
from turntrace.util.diagnostics import suppress


def _refresh(given: Any) -> None:
    """Update the context that new work will copy, or was given: a `Context`, or its `run` method."""
    CONTEXT.entries()
    given = given.func if type(given) is partial else given
    context = given.__self__ if type(given) is BuiltinMethodType else given
    if type(context) is Context:
        with suppress(RuntimeError):  # It is in use.
            context.run(CONTEXT.entries)


def _schedule(schedule: Any, loop: Any, args: Any, kwargs: Any) -> Any:
    _refresh(kwargs.get("context"))
    return schedule(*args, **kwargs)


def _create_task(create: Any, loop: Any, args: Any, kwargs: Any) -> Any:
    if args and not waits_for_item(args[0]):
        CONTEXT.get()  # A dispatcher has now used the item that it took, so the next begins afresh.
    return _schedule(create, loop, args, kwargs)


def _start_thread(start: Any, thread: Any, args: Any, kwargs: Any) -> Any:
    _refresh(getattr(thread, "_target", None))
    return start(*args, **kwargs)


def _submit(submit: Any, pool: Any, args: Any, kwargs: Any) -> Any:
    _refresh(args[0] if args else None)
    return submit(*args, **kwargs)


PATCHES = [
    *(
        Wrap(f"{loop}.{method}", wrapper, optional=True)
        for loop in ("asyncio.base_events:BaseEventLoop", "uvloop:Loop")
        for method, wrapper in (("create_task", _create_task), ("call_soon_threadsafe", _schedule))
    ),
    Wrap("threading:Thread.start", _start_thread),
    Wrap("concurrent.futures.thread:ThreadPoolExecutor.submit", _submit),
]
