"""A context variable for `with` blocks, which stays right when a block spans a generator's `yield`.

A plain variable set in a generator stays set in its reader while it is suspended, and is missing when
another thread takes the next step. So such a block is tied to the generator's frame, and the variable is
brought up to date from the call stack whenever it is read, or copied for a task or thread.
"""

import sys
import threading
import weakref
from collections.abc import Callable
from contextvars import ContextVar, Token
from inspect import CO_ASYNC_GENERATOR, CO_GENERATOR
from types import FrameType
from typing import Any, Generic, NamedTuple, TypeVar

Value = TypeVar("Value")

# Tasks that each start the next would otherwise inherit a list of blocks that grows without end.
MAX_INHERITED_BLOCKS = 16
_ENTRY_METHODS = ("__enter__", "__aenter__")
# These run the app's code while a generator waits at its `yield`, as a context manager would.
_FIXTURE_RUNNERS = (
    *("contextlib", "_pytest.", "pytest_asyncio.", "anyio.pytest_plugin", "pluggy.", "behave."),
    *("dishka.", "litestar._kwargs."),
)


class Block:
    """One stay in a `with` block. `apply` makes the value inside it from the value outside."""

    __slots__ = ("apply", "ended", "frame", "manager")

    def __init__(self, apply: Callable[[Any], Any], manager: object = None) -> None:
        self.apply, self.manager = apply, manager
        self.frame: FrameType | None = None  # Of the generator that it is written in.
        self.ended = False


class Entry(NamedTuple):
    block: Block
    owner: object  # The task or thread that is inside the block. Any other has inherited it.


Entries = tuple[Entry, ...]  # Outermost first.


def task_or_thread() -> object:
    asyncio = sys.modules.get("asyncio.tasks")
    if asyncio is not None and (loop := asyncio.events._get_running_loop()) is not None:
        task = asyncio.current_task(loop)
        if task is not None:
            return weakref.ref(task)
    return threading.get_ident()


class BlockVariable(Generic[Value]):
    def __init__(self, name: str) -> None:
        self.variable: ContextVar[Entries] = ContextVar(name, default=())
        self._in_generators: dict[FrameType, tuple[Block, ...]] = {}

    def get(self) -> Value | None:
        value: Value | None = None
        for block, _ in self.entries() if self._in_generators else self.variable.get():
            if block.frame is not None and not self._in_generators:  # Its generator has left it.
                return _value_in(self.entries())  # type: ignore[no-any-return]
            value = block.apply(value)
        return value

    def set(self, value: Value | None) -> Token[Entries]:
        """Put `value` in the place of every block, until `reset`."""
        return self.replace((Entry(Block(lambda outer: value), task_or_thread()),))

    def replace(self, entries: Entries) -> Token[Entries]:
        """Put `entries`, whose first must ignore the value outside, in the place of every block."""
        if self._in_generators:  # Those that are running stay listed, or they would be added on top.
            entries = (*(each for each in self.entries() if each.block.frame is not None), *entries)
        return self.variable.set(entries)

    def reset(self, token: Token[Entries]) -> None:
        self.variable.reset(token)

    def entered_after(self, block: Block) -> Entries:
        """Return the blocks inside `block`, but for those of generators, which are found again."""
        entries = self.variable.get()
        if entries and entries[-1].block is block:
            return ()
        for index, entry in enumerate(entries):
            if entry.block is block:
                return tuple(each for each in entries[index + 1 :] if each.block.frame is None)
        return ()

    def enter(self, block: Block, caller: FrameType) -> None:
        inherited, own = self.inherited_and_own()
        block.frame = frame = _generator_of(caller)
        if frame is not None:
            self._in_generators[frame] = (*self._in_generators.get(frame, ()), block)
        self.variable.set((*inherited, *own, Entry(block, task_or_thread())))

    def leave(self, manager: object) -> None:
        """End the innermost block that `manager` opened here. Tasks that were started in it keep it."""
        entries = self.entries()
        for block, _ in reversed(entries):
            if block.manager is manager and not block.ended:
                break
        else:
            return
        block.ended = True
        if block.frame is not None:
            if others := tuple(each for each in self._in_generators[block.frame] if each is not block):
                self._in_generators[block.frame] = others
            else:
                del self._in_generators[block.frame]
        self.variable.set(tuple(each for each in entries if each.block is not block))

    def inherited_and_own(self) -> tuple[Entries, Entries]:
        """Split the blocks in force at the first that this task or thread is inside."""
        entries, me = self.entries(), task_or_thread()
        split = next((i for i, e in enumerate(entries) if e.owner == me and not e.block.ended), len(entries))
        inherited = entries[:split]
        if len(inherited) > MAX_INHERITED_BLOCKS:
            value = _value_in(inherited)
            merged = Block(lambda outer: value)
            merged.ended = True
            inherited = (Entry(merged, None),)
        return inherited, entries[split:]

    def entries(self) -> Entries:
        """Return the blocks in force: with those of running generators, without those of suspended ones."""
        entries = self.variable.get()
        if not self._in_generators:
            for block, _ in entries:
                if block.frame is not None:
                    break
            else:
                return entries
        running: tuple[Block, ...] = ()
        frame: FrameType | None = sys._getframe(1)
        while frame is not None:
            if frame in self._in_generators:
                running = self._in_generators.get(frame, ()) + running
            frame = frame.f_back
        me = task_or_thread()
        kept = [e for e in entries if e.block.frame is None or e.owner != me or e.block in running]
        listed = {each.block for each in kept}
        updated = (*kept, *(Entry(block, me) for block in running if block not in listed))
        if updated != entries:
            self.variable.set(updated)
        return updated


def _value_in(entries: Entries) -> Any:
    value = None
    for block, _ in entries:
        value = block.apply(value)
    return value


def _generator_of(frame: FrameType | None) -> FrameType | None:
    """Return the generator that holds the `with` statement, looking past context managers that wrap ours."""
    while frame is not None:
        if frame.f_code.co_flags & (CO_GENERATOR | CO_ASYNC_GENERATOR):
            if not _module_of(frame.f_back).startswith(_FIXTURE_RUNNERS):
                return frame
        elif frame.f_code.co_name not in _ENTRY_METHODS and _module_of(frame) != "contextlib":
            break
        frame = frame.f_back
    return None


def _module_of(frame: FrameType | None) -> str:
    return "" if frame is None else str(frame.f_globals.get("__name__"))
