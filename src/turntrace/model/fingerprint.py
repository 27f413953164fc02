"""Tells whether two of the app's values are equal, without keeping either or running the app's code."""

from enum import Enum
from typing import Any

# A value's hash, and about its length as text.
Fingerprint = tuple[int, int]

MAX_NODES = 5000
_SCALARS = frozenset((int, float, bool, type(None)))
_VALUE_MODULES = frozenset(("datetime", "decimal", "uuid", "pathlib", "pathlib._local"))
_RECORD_MARKS = ("__pydantic_validator__", "__dataclass_fields__")


def fingerprint(value: Any) -> Fingerprint | None:
    """Return None for a value that is too large or not plain data, as nothing is known of its equality."""
    if type(value) is str:
        return hash(value), len(value)
    nodes, leaves, chars = [value], [], 0
    for node in nodes:  # It grows as containers are opened.
        kind: Any = type(node)  # Not `isinstance`, which a lazy proxy answers by loading its target.
        leaf: Any
        if kind is bytes or issubclass(kind, str):
            leaf = node if type(node) is bytes else str.__str__(node)
            chars += len(leaf)
        elif kind in _SCALARS or kind.__module__ in _VALUE_MODULES:
            leaf = id(kind), hex(node) if kind is int else repr(node)  # As numbers, -1 and -2 have one hash.
        elif issubclass(kind, Enum):
            leaf = id(node)
        elif (inner := _contents(node, kind)) is not None and len(nodes) + len(inner) <= MAX_NODES:
            leaf = id(kind), len(inner)
            nodes += inner
        else:
            return None
        leaves.append(leaf)
    return hash(tuple(leaves)), chars + 4 * len(nodes)


def _contents(node: Any, kind: type) -> list[object] | None:
    """Return a container's items, or a model's or dataclass's fields, read through its built-in base."""
    if issubclass(kind, dict):
        return [*dict.keys(node), *dict.values(node)]
    for base in (list, tuple):
        if issubclass(kind, base):
            return [*base.__iter__(node)]
    if kind.__dictoffset__ and any(hasattr(kind, mark) for mark in _RECORD_MARKS):
        is_model = hasattr(kind, "__pydantic_extra__")
        names = ("__dict__", "__pydantic_extra__") if is_model else ("__dict__",)
        return [object.__getattribute__(node, name) for name in names]
    return None
