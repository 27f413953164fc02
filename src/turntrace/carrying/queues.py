"""Notes the context that each item is queued in, and tells whoever takes it."""

from collections import deque
from typing import Any
from weakref import WeakKeyDictionary

from turntrace.adapter import Wrap, guard
from turntrace.carrying.takers import NO_SENDER, Sender, Taker, begin_taking, note_putting, sender_here
from turntrace.model.blocks import task_or_thread
from turntrace.records import CONTEXT

# For each queue that holds a labelled item, by the id of each item. One object may be queued many times.
_senders: WeakKeyDictionary[Any, dict[int, deque[Sender]]] = WeakKeyDictionary()
# By the task that is waiting for an item, the one that wants it.
_waiting: dict[object, Taker] = {}


def _queued(item: object, queue: Any) -> None:
    with guard("noting whose item is queued"):
        note_putting(queue)
        sender = sender_here()
        if queue.__hash__ and (sender is not NO_SENDER or queue in _senders):
            _senders.setdefault(queue, {}).setdefault(id(item), deque()).append(sender)


def _taken(item: object, queue: Any, emptied: bool = False) -> None:
    with guard("noting whose item is taken"):
        sender = NO_SENDER
        if queue.__hash__ and (items := _senders.get(queue)) is not None:
            if senders := items.get(id(item)):
                sender = senders.popleft()
                if not senders:
                    del items[id(item)]
            if emptied or not items:
                del _senders[queue]
        # None is a signal or a rate limiter's permit, and nobody's work.
        if item is not None and (sender.owners or CONTEXT.entries()):
            (_waiting.get(task_or_thread()) or begin_taking()).taken.add(sender, item, queue)


def _is_pooled(item: object, queue: Any) -> bool:
    """Return whether `item` is a pool's connection, which is nobody's work. Pools are LIFO queues."""
    kind, is_lifo = type(item), "Lifo" in type(queue).__name__
    return is_lifo and (item is None or hasattr(kind, "close") or hasattr(kind, "disconnect"))


def _put(put: Any, queue: Any, args: Any, kwargs: Any) -> None:
    put(*args, **kwargs)
    if not _is_pooled(item := (*args, *kwargs.values())[0], queue):
        _queued(item, queue)


def _get(get: Any, queue: Any, args: Any, kwargs: Any) -> Any:
    item = get(*args, **kwargs)
    if not _is_pooled(item, queue):
        _taken(item, queue, not getattr(queue, "_qsize", queue.qsize)())  # A thread's queue is locked here.
    return item


def _shared_by_ends(stream: Any) -> Any:
    return getattr(stream, "_state", stream)


def _send(send: Any, stream: Any, args: Any, kwargs: Any) -> None:
    # Noted first, as `send` tries this and then waits with the item if the stream is full.
    _queued((*args, *kwargs.values(), None)[0], _shared_by_ends(stream))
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
        return _wait_for(begin_taking(), lambda: get(*args, **kwargs))
    return get(*args, **kwargs)


def _await_receive(receive: Any, stream: Any, args: Any, kwargs: Any) -> Any:
    return _wait_as_taker(_receive, stream, (receive, stream, *args), kwargs)


PATCHES = [
    Wrap("asyncio.queues:Queue.get", _wait_as_taker),
    *(
        Wrap(f"{module}:{kind}.{method}", wrapper, hot=True)
        for module in ("queue", "asyncio.queues")
        for kind in ("Queue", "LifoQueue", "PriorityQueue")
        for method, wrapper in (("_put", _put), ("_get", _get))
    ),
    Wrap("anyio.streams.memory:MemoryObjectSendStream.send_nowait", _send, optional=True, hot=True),
    Wrap("anyio.streams.memory:MemoryObjectReceiveStream.receive", _await_receive, optional=True),
]
