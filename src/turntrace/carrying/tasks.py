"""New tasks and threads get the blocks that are in force, and a pool's callbacks their restrictions."""

from contextvars import Context
from functools import partial
from types import BuiltinMethodType
from typing import Any

from turntrace.adapter import Call, Wrap, guard
from turntrace.carrying.queues import waits_for_item
from turntrace.carrying.takers import is_restricted, narrowed
from turntrace.records import CONTEXT, Identity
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


def _add_callbacks(parameters: tuple[str, ...], add: Any, result: Any, args: Any, kwargs: Any) -> Any:
    """Restrict callbacks that a pool's thread will run. They get no label: one may start others' work."""
    call = Call(add, result, args, kwargs)
    with guard("handing a callback its restrictions"):
        if (limits := CONTEXT.get()) is not None and is_restricted(limits):
            for parameter in parameters:
                if (callback := call.arg(parameter)) is not None:
                    call.replace(parameter, partial(_run_restricted, limits, callback))
    return add(*call.args, **call.kwargs)


def _run_restricted(limits: Identity, callback: Any, outcome: Any) -> Any:
    token = CONTEXT.set(narrowed(CONTEXT.get() or Identity(), limits))
    try:
        return callback(outcome)
    finally:
        CONTEXT.reset(token)


PATCHES = [
    *(
        Wrap(f"{loop}.{method}", wrapper, optional=True)
        for loop in ("asyncio.base_events:BaseEventLoop", "uvloop:Loop")
        for method, wrapper in (("create_task", _create_task), ("call_soon_threadsafe", _schedule))
    ),
    Wrap("threading:Thread.start", _start_thread),
    Wrap("concurrent.futures.thread:ThreadPoolExecutor.submit", _submit),
    Wrap("concurrent.futures._base:Future.add_done_callback", partial(_add_callbacks, ("fn",))),
    Wrap(
        "multiprocessing.pool:ApplyResult.__init__", partial(_add_callbacks, ("callback", "error_callback"))
    ),
]
