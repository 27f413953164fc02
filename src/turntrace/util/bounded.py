"""A dictionary that cannot grow without limit."""

from collections import OrderedDict
from typing import TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")


class BoundedDict(OrderedDict[Key, Value]):
    """Keeps the entries that were set last. To cache a pure function, use `functools.lru_cache`."""

    def __init__(self, max_entries: int) -> None:
        self._max_entries = max_entries

    def __setitem__(self, key: Key, value: Value) -> None:
        self.pop(key, None)
        super().__setitem__(key, value)
        if len(self) > self._max_entries:
            self.popitem(last=False)

    def __reduce__(self) -> tuple[object, ...]:
        """Let `copy` and `pickle` pass the limit to `__init__`."""
        return type(self), (self._max_entries,), None, None, iter(self.items())
