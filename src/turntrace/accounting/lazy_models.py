"""Cuts the models out of genai-prices' `data.py`, so that only those that are asked for get built.

The file is one generated expression of 2 MB. Running all of it holds the GIL for 25 ms, or for a second
if it has no bytecode yet, as the app makes its first calls. Whatever is laid out otherwise stays in place.
"""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

# Strings there are on one line each, so a line's indentation gives its depth.
_LIST_START = re.compile(rb"\n {8}(models|extractors)=\[(?=\n)")
_LIST_END = b"\n        ],"
_MODEL_START = re.compile(rb"\n {12}(?=\w)")
_MATCH = re.compile(rb"\n {16}match=(Clause\w++\((?:.*\)|(?:\n {17}.*)++\n {16}\))),\n")


def run_without_models(source: bytes, scope: dict[str, Any]) -> None:
    """Run the file in `scope`, with lazy models and without the usage extractors, which we never use."""
    kept, position = [], 0
    lists = scope["_lazy_lists"] = []
    while (opening := _LIST_START.search(source, position)) and (
        end := source.find(_LIST_END, opening.end())
    ) >= 0:
        kept.append(source[position : opening.start()])
        if opening[1] == b"models":
            kept.append(b" models=_lazy_lists[%d]," % len(lists))
            lists.append(_Models(memoryview(source)[opening.end() : end], scope))
        position = end + len(_LIST_END)
    exec(b"".join([*kept, source[position:]]), scope)


class _Models:
    """One provider's models."""

    def __init__(self, source: memoryview, scope: dict[str, Any]) -> None:
        self._source, self._scope = source, scope

    def __iter__(self) -> Iterator["_Model"]:
        return iter(self._models)

    @cached_property
    def _models(self) -> list["_Model"]:
        return [_Model(each, self._scope) for each in _MODEL_START.split(self._source)[1:]]


class _Model:
    """A `ModelInfo`, of which a search builds only the clause that matches names."""

    def __init__(self, source: bytes, scope: dict[str, Any]) -> None:
        self._source, self._scope = source, scope

    def is_match(self, name: str) -> Any:
        return self._scope["ModelInfo"].is_match(self, name)

    @cached_property
    def match(self) -> Any:
        found = _MATCH.search(self._source)
        return eval(found[1], self._scope) if found else self._whole.match

    @cached_property
    def _whole(self) -> Any:
        return eval(b"[%s]" % self._source, self._scope)[0]

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_whole"), name)
