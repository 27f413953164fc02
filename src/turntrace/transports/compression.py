"""Decompresses a reply piece by piece on the worker, with the library that the app's client used for it."""

import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

from turntrace.util.diagnostics import suppress

MAX_BATCH_BYTES = 1 << 20
_ZLIB_OR_GZIP = zlib.MAX_WBITS | 32
# Not every library can limit its output. At each format's best ratio, this much input gives 4 to 32 MB.
_SLICE_BYTES = {"br": 16, "zstd": 256}
_ZLIB_SLICE_BYTES = 4096


class Decompressor:
    def __init__(self, content_encoding: str) -> None:
        self._encodings = content_encoding.lower().replace(",", " ").split()
        self._steps: list[Callable[[Iterable[bytes]], Iterator[bytes]]] | None = None

    def __call__(self, chunks: list[bytes], times: list[int]) -> Iterator[tuple[list[bytes], list[int]]]:
        """Yield the plain bytes in batches of bounded size. Each part keeps the time of its chunk."""
        plain: list[bytes] = []
        plain_times: list[int] = []
        size = 0
        # Each library has its own error for a damaged body. What came before the damage stays.
        with suppress(Exception):
            for chunk, time in zip(chunks, times, strict=False):
                for part in self._parts_of(chunk):
                    plain.append(part)
                    plain_times.append(time)
                    if (size := size + len(part)) >= MAX_BATCH_BYTES:
                        yield plain, plain_times
                        plain, plain_times, size = [], [], 0
        yield plain, plain_times

    def _parts_of(self, chunk: bytes) -> Iterable[bytes]:
        if self._steps is None:
            self._steps = [
                partial(_in_slices, step, _SLICE_BYTES.get(name, _ZLIB_SLICE_BYTES))
                for name in reversed(self._encodings)
                if (step := _step(name))
            ]
        parts: Iterable[bytes] = [chunk]
        for in_slices in self._steps:
            parts = in_slices(parts)
        return parts


def _in_slices(step: Callable[[bytes], bytes], size: int, parts: Iterable[bytes]) -> Iterator[bytes]:
    return filter(None, (step(part[at : at + size]) for part in parts for at in range(0, len(part), size)))


def decompressor_for(content_encoding: str | None) -> Decompressor | None:
    return Decompressor(content_encoding) if content_encoding and content_encoding != "identity" else None


def _step(encoding: str) -> Callable[[bytes], bytes] | None:
    if encoding in ("gzip", "x-gzip", "deflate"):
        return _frame_after_frame(lambda: zlib.decompressobj(_ZLIB_OR_GZIP))
    if encoding == "br" and (brotli := _loaded("brotlicffi", "brotli")):
        step: Callable[[bytes], bytes] = brotli.Decompressor().process
        return step
    if encoding == "zstd" and (zstd := _loaded("compression.zstd", "backports.zstd")):
        return _frame_after_frame(zstd.ZstdDecompressor)
    if encoding == "zstd" and (zstandard := _loaded("zstandard")):
        return _frame_after_frame(zstandard.ZstdDecompressor().decompressobj)
    return None


def _frame_after_frame(new_decoder: Callable[[], Any]) -> Callable[[bytes], bytes]:
    decoder = new_decoder()

    def step(data: bytes) -> bytes:
        nonlocal decoder
        parts = []
        while data:
            parts.append(decoder.decompress(data))
            if not decoder.eof:
                break
            data, decoder = decoder.unused_data, new_decoder()
        return b"".join(parts)

    return step


def _loaded(*names: str) -> Any:
    return next((sys.modules[name] for name in names if name in sys.modules), None)
