"""Watches an httpx response's bytes go by as the app reads them. It never reads ahead."""

import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from functools import cache, partial
from time import time_ns
from typing import Any

from turntrace.records import Generation
from turntrace.tracing.spans import abandon, end, receive


def watch(response: Any, generation: Generation, package: str, is_async: bool) -> None:
    encoding = response.headers.get("content-encoding", "identity")
    if encoding != "identity":
        generation.decompress = partial(_decompress, package, encoding)
    generation.idle, generation.last_read_ns = True, time_ns()
    response.stream = _stream_class(package, is_async)(response.stream, generation)


class _Watched:
    def __init__(self, stream: Any, generation: Generation) -> None:
        self._watched, self._generation = stream, generation

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_watched"), name)

    def __del__(self) -> None:
        if not sys.is_finalizing():
            abandon(self._generation)

    def _stopped(self, error: BaseException) -> None:
        if isinstance(error, GeneratorExit):
            abandon(self._generation)
        else:
            end(self._generation, error)


class _SyncWatched(_Watched):
    def __iter__(self) -> Iterator[bytes]:
        generation = self._generation
        generation.idle = False
        try:
            for chunk in self._watched:
                receive(generation, chunk)
                generation.idle = True
                yield chunk
                generation.idle = False
        except BaseException as error:
            self._stopped(error)
            raise
        end(generation)

    def close(self) -> None:
        abandon(self._generation)
        self._watched.close()


class _AsyncWatched(_Watched):
    """An iterator and not a generator, so that the event loop has nothing of ours to clean up."""

    def __aiter__(self) -> AsyncIterator[bytes]:
        self._chunks = self._watched.__aiter__()
        return self

    async def __anext__(self) -> bytes:
        generation = self._generation
        generation.idle = False
        try:
            chunk: bytes = await self._chunks.__anext__()
        except StopAsyncIteration:
            end(generation)
            raise
        except BaseException as error:
            self._stopped(error)
            raise
        receive(generation, chunk)
        generation.idle = True
        return chunk

    async def aclose(self) -> None:
        abandon(self._generation)
        await self._watched.aclose()


@cache
def _stream_class(package: str, is_async: bool) -> type:
    """httpx checks a stream's base class, and each of the two packages has its own."""
    httpx = sys.modules[package]
    bases = (_AsyncWatched, httpx.AsyncByteStream) if is_async else (_SyncWatched, httpx.SyncByteStream)
    return type("WatchedStream", bases, {})


def _decompress(
    package: str, encoding: str, chunks: list[bytes], times: list[int]
) -> tuple[list[bytes], list[int]]:
    """Replay the bytes through httpx's own decoders, keeping the time at which each part arrived."""
    httpx = sys.modules[package]
    plain: list[bytes] = []
    plain_times: list[int] = []
    arrived = 0

    def replay() -> Iterator[bytes]:
        nonlocal arrived
        for chunk, time in zip(chunks, times, strict=False):
            arrived = time
            yield chunk

    with suppress(httpx.DecodingError):  # A body that was cut short keeps what came before the cut.
        for part in httpx.Response(
            200, headers={"content-encoding": encoding}, content=replay()
        ).iter_bytes():
            plain.append(part)
            plain_times.append(arrived)
    return plain, plain_times
