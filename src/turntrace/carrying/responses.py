"""A streamed body or a background task that is made inside a block runs inside it, however much later."""

import inspect
from collections.abc import AsyncIterator, Iterator
from functools import partial
from typing import Any

from wrapt import ObjectProxy

from turntrace.adapter import Activation, Call, Wrap, before, current, follow, guard
from turntrace.records import CONTEXT, Scope


def scope_here() -> Scope:
    """Return a scope that brings the present context to later steps. It has ended, so it is no parent."""
    return Scope(parent=current(), context=CONTEXT.get(), ended=True)


class LazyItems(ObjectProxy):  # type: ignore[type-arg]
    """An iterator that is not a generator. The framework may also close it."""

    def __init__(self, body: Any) -> None:
        super().__init__(body)
        self._self_inside = Activation(scope_here())

    def __iter__(self) -> Any:
        return self

    def __next__(self) -> Any:
        with self._self_inside:
            return next(self.__wrapped__)


async def _read(body: AsyncIterator[Any]) -> AsyncIterator[Any]:
    async for chunk in body:
        yield chunk


def _respond(parameter: str, call: Call) -> None:
    body = call.arg(parameter)
    # A server may send a file by its descriptor.
    is_file = hasattr(body, "read") or call.kwargs.get("direct_passthrough")
    if isinstance(body, Iterator | AsyncIterator) and not is_file and CONTEXT.get() is not None:
        if inspect.isgenerator(body) or inspect.isasyncgen(body):
            call.replace(parameter, follow(scope_here(), body))
        elif isinstance(body, Iterator):
            call.replace(parameter, LazyItems(body))
        else:
            call.replace(parameter, follow(scope_here(), _read(body)))


def _make_background_task(make: Any, task: Any, args: Any, kwargs: Any) -> None:
    make(*args, **kwargs)
    with guard("following a background task"):
        if CONTEXT.get() is not None:
            task.func = partial(_run_inside, scope_here(), task.func)


def _run_inside(scope: Scope, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    with Activation(scope):
        return follow(scope, function(*args, **kwargs))


PATCHES = [
    *(
        before(f"{response}.__init__", partial(_respond, parameter), optional=True)
        for response, parameter in (
            ("starlette.responses:StreamingResponse", "content"),
            ("sse_starlette.sse:EventSourceResponse", "content"),
            ("werkzeug.wrappers.response:Response", "response"),
            ("django.http.response:StreamingHttpResponse", "streaming_content"),
        )
    ),
    Wrap("starlette.background:BackgroundTask.__init__", _make_background_task, optional=True),
]
