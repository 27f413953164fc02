"""Decompresses a reply piece by piece on the worker, with the library that the app's client used for it."""

import sys
import zlib
from collections.abc import Callable
from typing import Any

from turntrace.diagnostics import suppress

_ZLIB_OR_GZIP = zlib.MAX_WBITS | 32


class Decompressor:
    def __init__(self, content_encoding: str) -> None:
        self._encodings = content_encoding.lower().replace(",", " ").split()
        self._steps: list[Callable[[bytes], bytes]] | None = None

    def __call__(self, chunks: list[bytes], times: list[int]) -> tuple[list[bytes], list[int]]:
        """Each part keeps the time of the chunk that it came in."""
        plain: list[bytes] = []
        # Each library has its own error for a damaged body. What came before the damage stays.
        with suppress(Exception):
            if self._steps is None:
                self._steps = [step for name in reversed(self._encodings) if (step := _step(name))]
            for chunk in chunks:
                for step in self._steps:
                    chunk = step(chunk)
                plain.append(chunk)
        return plain, times[: len(plain)]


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
