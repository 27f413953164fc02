"""Reads genai-prices' `data.py` in parts, so that only the providers and models that are asked for get built.

The file is one generated expression of 2 MB. Running all of it holds the GIL for 25 ms, or for a second
if it has no bytecode yet, as the app makes its first calls. Whatever is laid out otherwise is run whole.
"""

import re
from functools import cached_property
from itertools import pairwise
from typing import Any, BinaryIO

# Strings there are on one line each, so a line's indentation gives its depth.
_PROVIDER_START, _PROVIDER_END = b"    Provider(\n", b"\n    )"
_HEAD = re.compile(rb".*\n {8}id='([\w.-]+)',\n {8}name=.*\n {8}api_pattern=('.*'),\n")
_LIST_START = re.compile(rb"\n {8}(models|extractors)=\[(?=\n)")
_LIST_END = b"\n        ],"
_MODEL_START = re.compile(rb"\n {12}(?=\w)")
_MATCH = re.compile(rb"\n {16}match=(Clause\w++\((?:.*\)|(?:\n {17}.*)++\n {16}\))),\n")
_PIECE_BYTES, _HEAD_BYTES = 64 << 10, 1024


def run_lazily(path: str, scope: dict[str, Any]) -> None:
    """Run the file in `scope`, with lazy providers and models, and without the usage extractors."""
    with open(path, "rb") as file:
        places = _provider_places(file)
        file.seek(0)
        exec(file.read(places[0][0]) + b"]" if places else file.read(), scope)
        scope["providers"] += [_Provider(path, _head(file, start), scope) for start, _ in places]


def _provider_places(file: BinaryIO) -> list[tuple[int, int]]:
    """Return where each provider starts and ends, without holding the file in memory."""
    starts = []
    while piece := file.read(_PIECE_BYTES) + file.readline():
        at = -1
        while (at := piece.find(_PROVIDER_START, at + 1)) >= 0:
            starts.append(file.tell() - len(piece) + at)
    return list(pairwise([*starts, file.tell()]))


def _head(file: BinaryIO, start: int) -> bytes:
    file.seek(start)
    return file.read(_HEAD_BYTES)


class _Provider:
    """A `Provider`, of which a search builds only the id and the pattern for URLs."""

    def __init__(self, path: str, head: bytes, scope: dict[str, Any]) -> None:
        self._path, self._scope = path, scope
        self._opening = b"".join(head.splitlines(keepends=True)[:2])
        if found := _HEAD.match(head):
            self.id, self.api_pattern = found[1].decode(), eval(found[2])

    @cached_property
    def _whole(self) -> Any:
        source, kept, position, models = self._read(), [], 0, []
        while (opening := _LIST_START.search(source, position)) and (
            end := source.find(_LIST_END, opening.end())
        ) >= 0:
            kept.append(source[position : opening.start()])
            if opening[1] == b"models":
                kept.append(b" models=models,")
                each_model = _MODEL_START.split(memoryview(source)[opening.end() : end])[1:]
                models = [_Model(each, self._scope) for each in each_model]
            position = end + len(_LIST_END)
        return eval(b"".join([*kept, source[position:]]), self._scope, {"models": models})

    def _read(self) -> bytes:
        with open(self._path, "rb") as file:
            # Looked for afresh, as the package may have been upgraded while this process ran.
            for start, end in _provider_places(file):
                if _head(file, start).startswith(self._opening):
                    file.seek(start)
                    return file.read(end - start).rpartition(_PROVIDER_END)[0] + b")"
        return self._opening + b"name='', api_pattern='')"  # It is no longer listed.

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_whole"), name)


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
