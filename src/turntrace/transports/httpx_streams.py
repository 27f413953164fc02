"""Watches an httpx response's bytes go by as the app reads them. It never reads ahead."""

import sys
from collections.abc import AsyncGenerator, Iterator
from functools import cache, lru_cache
from typing import Any

from turntrace.recording.ending import abandon, end
from turntrace.recording.spans import receive
from turntrace.records import Generation
from turntrace.transports.compression import decompressor_for
from turntrace.transports.sending import abandon_when_dropped, watched_chunks
from turntrace.util.clock import now_ns
from turntrace.wire.formats import FORMATS


def watch(response: Any, generation: Generation, package: str, is_async: bool) -> None:
    generation.exchange.decompress = decompressor_for(response.headers.get("content-encoding"))
    stream = response.stream
    kind: type = type(stream)
    watcher = _watcher_class(kind, tuple(getattr(stream, "__dict__", ())), package, is_async)
    response.stream = watcher(stream, generation)


@lru_cache(maxsize=32)
def _watcher_class(watched: type, fields: tuple[str, ...], package: str, is_async: bool) -> type:
    """Return a watcher that has the watched stream's attributes.

    It has no `__getattr__`: anthropic looks for a missing attribute at every event, and raising is slow.
    """
    base = stream_class(_AsyncWatched if is_async else _SyncWatched, package, is_async)
    names = {name for name in (*dir(watched), *fields) if not name.startswith("__")} - {*dir(base)}
    return type(base.__name__, (base,), {name: _Forwarded(name) for name in names})


@cache
def stream_class(behaviour: type, package: str, is_async: bool) -> type:
    """Return `behaviour` as a subclass of the package's own stream class, which httpx checks for."""
    httpx = sys.modules[package]
    return type("WatchedStream", (behaviour, httpx.AsyncByteStream if is_async else httpx.SyncByteStream), {})


class _Forwarded:
    """An attribute of the watched stream. Unlike a property, it gives way to one set on the watcher."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, watcher: Any, owner: object = None) -> Any:
        return self if watcher is None else getattr(watcher._watched, self._name)


class _Watched:
    def __init__(self, stream: Any, generation: Generation) -> None:
        self._watched, self._generation = stream, generation
        abandon_when_dropped(self, generation)


class _SyncWatched(_Watched):
    def __iter__(self) -> Iterator[bytes]:
        return watched_chunks(self._watched, self._generation, self)

    def close(self) -> None:
        abandon(self._generation)
        self._watched.close()


class _AsyncWatched(_Watched):
    def __aiter__(self) -> "WatchedAsyncChunks":
        return WatchedAsyncChunks(self._watched.__aiter__(), self._generation, self)

    async def aclose(self) -> None:
        abandon(self._generation)
        await self._watched.aclose()


class WatchedAsyncChunks(AsyncGenerator[bytes, None]):
    """Not a real generator, so the event loop has nothing of ours to clean up. httpx2 closes it as one."""

    def __init__(self, chunks: Any, generation: Generation, owner: object) -> None:
        self._chunks, self._generation, self._owner = chunks, generation, owner
        row, self._unchecked = FORMATS[generation.api], 0
        self._last_event, self._sign = row.last_event, row.last_event_byte

    async def __anext__(self) -> bytes:
        """Take one step of what `watched_chunks` does."""
        generation = self._generation
        exchange = generation.exchange
        exchange.idle = False
        try:
            chunk: bytes = await self._chunks.__anext__()
        except StopAsyncIteration:
            end(generation)
            raise
        except BaseException as error:
            abandon(generation, error)
            raise
        if self._unchecked and not generation.ended:
            self._unchecked -= 1
            exchange.times.append(now_ns())
            exchange.chunks.append(chunk)
        else:
            self._unchecked = receive(generation, chunk)
        if self._sign in chunk and self._last_event in chunk:
            end(generation)
        exchange.idle = True
        return chunk

    def asend(self, value: None) -> Any:
        return self.__anext__()

    def athrow(self, *exception: Any) -> Any:
        return self._chunks.athrow(*exception)

    async def aclose(self) -> None:
        abandon(self._generation)
        if isinstance(self._chunks, AsyncGenerator):
            await self._chunks.aclose()
