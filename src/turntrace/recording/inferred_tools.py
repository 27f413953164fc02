"""Lets a tool call that an adapter sees take the place of the one inferred for a hand-written loop."""

from collections.abc import Callable

from turntrace.pipeline.worker import worker
from turntrace.recording.activation import LAST_BARE_CALL, current
from turntrace.recording.units import unit_here
from turntrace.records import Tool


def join_loop(tool: Tool, matches: Callable[[str], bool]) -> None:
    """Put `tool`, which is yet to start, under the latest model call if that asked for a matching name."""
    asker, above = LAST_BARE_CALL.get(), current()
    while above is not None and above.silent:
        above = above.parent
    if asker is None or above is not None or not asker.ended:
        return
    if (unit := unit_here()) is not None and asker.start_ns < unit.start_ns:
        return  # This thread made that call for an earlier request.
    if asker.reply is not None or asker.exchange.request_body is not None:
        worker.drain()  # Only the worker knows what was asked for, and in which run.
    unseen = asker.unseen_calls or {}
    for index, asked in list(unseen.items()):
        if matches(asked.name) and unseen.pop(index, None) is not None:
            tool.parent, tool.call_id = asker, asked.id
            return
