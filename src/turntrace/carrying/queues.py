"""Notes the context that each item is queued in, and tells whoever takes it.

`queue.SimpleQueue` is written in C and cannot be patched. A subclass in its place would break either
`isinstance` or the app's subclasses that have a metaclass, so it is left alone.
"""

import weakref
from collections import deque
from functools import partial
from typing import Any

from turntrace.adapter import Wrap, guard
from turntrace.carrying.takers import NO_SENDER, Sender, Taker, begin_taking, sender_to
from turntrace.model.blocks import task_or_thread
from turntrace.records import CONTEXT
from turntrace.util.diagnostics import swallow


class _Senders(dict[int, deque[Sender]]):
    """One queue's senders, by the id of each item. One object may be queued many times."""

    def __init__(self, queue: object) -> None:
        self._forget = weakref.ref(queue, partial(_senders.pop, id(queue)))


# By the id of each queue that has held a labelled item.
_senders: dict[int, _Senders] = {}
# By the task that is waiting for an item, the one that wants it.
_waiting: dict[object, Taker] = {}


def _queued(item: object, queue: Any) -> None:
    try:
        sender, items = sender_to(queue), _senders.get(id(queue))
        if items or sender is not NO_SENDER:
            if items is None:
                items = _senders[id(queue)] = _Senders(queue)
            items.setdefault(id(item), deque()).append(sender)
    except Exception as error:
        swallow(error, "noting whose item is queued")


def _taken(item: object, queue: Any) -> None:
    try:
        sender = NO_SENDER
        if (items := _senders.get(id(queue))) and (senders := items.get(id(item))):
            sender = senders.popleft()
            if not senders:
                del items[id(item)]
        # None is a signal or a rate limiter's permit, and nobody's work.
        if item is not None and (sender.owners or CONTEXT.entries()):
            ((_waiting and _waiting.get(task_or_thread())) or begin_taking()).taken.add(sender, item, queue)
    except Exception as error:
        swallow(error, "noting whose item is taken")


def _is_connection(item: object) -> bool:
    """Return whether an item of a LIFO queue is a pool's connection, which is nobody's work."""
    return item is None or hasattr(type(item), "close") or hasattr(type(item), "disconnect")


def _put(is_lifo: bool, put: Any, queue: Any, args: Any, kwargs: Any) -> None:
    put(*args, **kwargs)
    item = args[0] if args else kwargs["item"]
    if not (is_lifo and _is_connection(item)):
        _queued(item, queue)


def _get(is_lifo: bool, get: Any, queue: Any, args: Any, kwargs: Any) -> Any:
    item = get(*args, **kwargs)
    if not (is_lifo and _is_connection(item)):
        _taken(item, queue)
        # Items may have been removed by other means. A thread's queue is locked here, so `qsize` would hang.
        if (items := _senders.get(id(queue))) and not getattr(queue, "_qsize", queue.qsize)():
            items.clear()
    return item


def _shared_by_ends(stream: Any) -> Any:
    return getattr(stream, "_state", stream)


def _send(send: Any, stream: Any, args: Any, kwargs: Any) -> None:
    # Noted first, as `send` tries this and then waits with the item if the stream is full.
    _queued(args[0] if args else kwargs.get("item"), _shared_by_ends(stream))
    send(*args, **kwargs)


async def _receive(receive: Any, stream: Any) -> Any:
    item = await receive()
    _taken(item, _shared_by_ends(stream))
    return item


async def _wait_for(taker: Taker, get: Any) -> Any:
    me = task_or_thread()
    _waiting[me] = taker
    try:
        return await get()
    finally:
        _waiting.pop(me, None)


def waits_for_item(coroutine: object) -> bool:
    return getattr(coroutine, "cr_code", None) is _wait_for.__code__


def _wait_as_taker(get: Any, queue: Any, args: Any, kwargs: Any) -> Any:
    with guard("noting who waits for an item"):
        return _wait_for(begin_taking(), partial(get, *args, **kwargs) if args or kwargs else get)
    return get(*args, **kwargs)


def _await_receive(receive: Any, stream: Any, args: Any, kwargs: Any) -> Any:
    return _wait_as_taker(_receive, stream, (receive, stream, *args), kwargs)


PATCHES = [
    Wrap("asyncio.queues:Queue.get", _wait_as_taker),
    *(
        Wrap(f"{module}:{kind}.{method}", partial(wrapper, kind == "LifoQueue"), optional=True, hot=True)
        for module in ("queue", "asyncio.queues")
        for kind in ("Queue", "LifoQueue", "PriorityQueue")
        for method, wrapper in (("_put", _put), ("_get", _get))
    ),
    Wrap("anyio.streams.memory:MemoryObjectSendStream.send_nowait", _send, optional=True, hot=True),
    Wrap("anyio.streams.memory:MemoryObjectReceiveStream.receive", _await_receive, optional=True),
]
