"""`queue.SimpleQueue` is written in C and cannot be patched, so a subclass that can takes its place.

That cannot wait for the app's first `turntrace.context`, as most queues have been made by then.
"""

import _queue
import queue
import sys
from abc import ABCMeta
from types import ModuleType
from typing import Any

_ORIGINAL: Any = _queue.SimpleQueue
# Each task of these pools brings its own context.
_POOLS = ("concurrent.futures.", "multiprocessing.")


class SimpleQueue(_ORIGINAL, metaclass=ABCMeta):  # type: ignore[misc]
    """Keeps each item with its sender. It takes no lock, so `put` is still safe in a finalizer."""

    __slots__ = ()
    __module__ = "queue"  # A pickle that names the class may be loaded where turntrace is not installed.

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        is_pools = cls is SimpleQueue and str(sys._getframe(1).f_globals.get("__name__")).startswith(_POOLS)
        return _ORIGINAL.__new__(_ORIGINAL if is_pools else cls, *args, **kwargs)

    @classmethod
    def __subclasshook__(cls, other: type) -> Any:
        """Let queues that are of the original class pass `isinstance`."""
        return (cls is SimpleQueue and issubclass(other, _ORIGINAL)) or NotImplemented

    def put(self, item: Any, block: bool = True, timeout: float | None = None) -> None:
        super().put((item, self._name_sender()))

    def put_nowait(self, item: Any) -> None:
        super().put((item, self._name_sender()))

    def get(self, block: bool = True, timeout: float | None = None) -> Any:
        return self._hand_over(*super().get(block, timeout))

    def get_nowait(self) -> Any:
        return self._hand_over(*super().get_nowait())

    # `carrying/queues.py` patches these two.
    def _name_sender(self) -> object:
        return None

    def _hand_over(self, item: Any, sender: object) -> Any:
        return item


def substitute() -> None:
    if queue.SimpleQueue is _ORIGINAL:  # Else gevent has put in its own.
        _rebind(_ORIGINAL, SimpleQueue)


def restore() -> None:
    _rebind(SimpleQueue, _ORIGINAL)


def _rebind(old: type, new: type) -> None:
    """Replace the class in `queue`, and in the modules that have imported it by name."""
    if set(old.__subclasses__()) - {SimpleQueue}:
        return  # The app's subclass may call its base by that name.
    for name, module in sys.modules.copy().items():
        if issubclass(type(module), ModuleType) and name != "_queue" and not name.startswith("turntrace."):
            names = object.__getattribute__(module, "__dict__")  # `vars` would load a lazy module.
            if names.get("SimpleQueue") is old:
                names["SimpleQueue"] = new
