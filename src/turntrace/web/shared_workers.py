"""A task that one request has started leaves it on taking another request's item from a queue."""

import asyncio
from typing import Any
from weakref import WeakKeyDictionary

from turntrace.adapter import guard
from turntrace.model.blocks import Block, Entry, task_or_thread
from turntrace.recording.activation import UNIT
from turntrace.util.runtime import runtime

# For each queue, by the id of each item, when the unit that sent it began.
_senders: WeakKeyDictionary[Any, dict[int, int]] = WeakKeyDictionary()


class Stay(Block):
    """Keeps a waiting worker in its request. Whichever task takes the item on its behalf can end that."""

    __slots__ = ("queue",)

    def __init__(self, queue: object) -> None:
        super().__init__(lambda outer: outer)
        self.queue = queue


def watch() -> None:
    """Patch asyncio's queues. Nearly every program imports them, so only one that serves requests pays."""
    if (installation := runtime.installations.get("web")) is not None:
        installation.apply("asyncio", asyncio)


def put(put_nowait: Any, queue: Any, args: Any, kwargs: Any) -> Any:
    result = put_nowait(*args, **kwargs)
    if (unit := UNIT.get()) is not None and queue.__hash__:
        with guard("noting whose item is queued"):
            if (senders := _senders.get(queue)) is None:
                senders = _senders[queue] = {}
            senders[id(args[0] if args else kwargs["item"])] = unit.start_ns
    return result


def wait(get: Any, queue: Any, args: Any, kwargs: Any) -> Any:
    with guard("noting who waits for an item"):
        entries = UNIT.entries()
        if entries and (owner := entries[-1].owner) != task_or_thread() and UNIT.get() is not None:
            others = [each for each in entries if type(each.block) is not Stay]
            UNIT.variable.set((*others, Entry(Stay(queue), owner)))
    return get(*args, **kwargs)


def get(get_nowait: Any, queue: Any, args: Any, kwargs: Any) -> Any:
    item = get_nowait(*args, **kwargs)
    if queue.__hash__ and (senders := _senders.get(queue)):
        with guard("noting whose item is taken"):
            sender, unit = senders.pop(id(item), None), UNIT.get()
            if queue.empty():
                senders.clear()
            is_anothers = sender is not None and unit is not None and sender != unit.start_ns
            # The request's own task may only be borrowing a client. None is a signal, and nobody's work.
            if is_anothers and item is not None and UNIT.entries()[-1].owner != task_or_thread():
                if type(stay := UNIT.entries()[-1].block) is Stay and stay.queue is queue:
                    stay.apply = lambda outer: None
                UNIT.set(None)
    return item
