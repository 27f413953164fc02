"""Responses over WebSocket. It taps `websockets`, which openai and the Agents SDK each use directly."""

import weakref
from collections import deque
from functools import partial
from typing import Any
from urllib.parse import urlsplit

import msgspec

from turntrace.adapter import Adapter, Wrap, end, recording, start
from turntrace.model.exchange import Exchange
from turntrace.recording.ending import abandon
from turntrace.recording.spans import receive
from turntrace.records import Generation
from turntrace.util.clock import now_ns
from turntrace.util.diagnostics import guard, suppress

_LAST_EVENTS = frozenset(
    ("error", *(f"response.{how}" for how in ("completed", "incomplete", "failed", "cancelled", "done")))
)


class _Envelope(msgspec.Struct):
    type: Any = None
    stream_id: str | None = None


_read_envelope = msgspec.json.Decoder(_Envelope).decode


class _OpenCalls:
    """One connection's open calls. Those with the same `stream_id` are answered in order."""

    def __init__(self) -> None:
        self._calls: dict[str | None, deque[Generation]] = {}

    def add(self, stream_id: str | None, generation: Generation) -> None:
        self._calls.setdefault(stream_id, deque()).append(generation)

    def receive(self, message: str | bytes) -> None:
        with guard("reading a WebSocket message"):
            data, envelope = _decode(message)
            if queue := self._calls.get(envelope.stream_id):
                receive(queue[0], b"data:%b\n\n" % data.replace(b"\n", b" "))
                if isinstance(envelope.type, str) and envelope.type in _LAST_EVENTS:
                    end(queue.popleft())
                    if not queue:
                        del self._calls[envelope.stream_id]

    def interrupted(self, error: BaseException) -> None:
        """End the calls if the connection has closed. A cancelled or timed-out read leaves it open."""
        closed = any(kind.__name__ == "ConnectionClosed" for kind in type(error).__mro__)
        for generation in self._open():
            generation.exchange.last_read_ns = now_ns()
            if closed:
                end(generation, error)

    def close(self) -> None:
        for generation in self._open():
            abandon(generation)
        self._calls.clear()

    def _open(self) -> list[Generation]:
        return [generation for queue in list(self._calls.values()) for generation in queue]


_connections: "weakref.WeakKeyDictionary[Any, _OpenCalls]" = weakref.WeakKeyDictionary()


def _decode(message: str | bytes) -> tuple[bytes, _Envelope]:
    data = message.encode(errors="replace") if isinstance(message, str) else bytes(message)
    with suppress(ValueError, msgspec.DecodeError, RecursionError):
        return data, _read_envelope(data)
    return data, _Envelope()


def _begin(connection: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    with guard("reading a WebSocket message"):
        request, message = connection.request, args[0] if args else kwargs.get("message")
        path = request.path.partition("?")[0].rstrip("/") if request else ""
        if not path.endswith("/responses") or not isinstance(message, str | bytes):
            return
        data, envelope = _decode(message)
        if envelope.type != "response.create" or not recording("websockets"):
            return
        if (calls := _connections.get(connection)) is None:
            calls = _connections[connection] = _OpenCalls()
            weakref.finalize(connection, calls.close).atexit = False
        server = urlsplit(f"//{request.headers.get('host', '')}")
        socket = getattr(connection, "socket", None) or connection.transport.get_extra_info("ssl_object")
        exchange = Exchange(
            scheme="wss" if hasattr(socket, "cipher") else "ws",
            host=server.hostname or "",
            port=server.port,
            path=path,
            request_body=data,
            status_code=101,
            idle=True,
            last_read_ns=now_ns(),
        )
        calls.add(envelope.stream_id, start(Generation(api="openai.responses", exchange=exchange)))


def _transfer(sends: bool, method: Any, connection: Any, args: Any, kwargs: Any) -> Any:
    if sends:
        _begin(connection, args, kwargs)
    try:
        return _received(connection, method(*args, **kwargs))
    except BaseException as error:
        _interrupted(connection, error)
        raise


async def _async_transfer(sends: bool, method: Any, connection: Any, args: Any, kwargs: Any) -> Any:
    if sends:
        _begin(connection, args, kwargs)
    try:
        return _received(connection, await method(*args, **kwargs))
    except BaseException as error:
        _interrupted(connection, error)
        raise


def _received(connection: Any, message: str | bytes | None) -> str | bytes | None:
    if message is not None and (calls := _connections.get(connection)):
        calls.receive(message)
    return message


def _interrupted(connection: Any, error: BaseException) -> None:
    if calls := _connections.get(connection):
        calls.interrupted(error)


def _close(close: Any, connection: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if calls := _connections.get(connection):
        calls.close()
    return close(*args, **kwargs)


ADAPTER = Adapter(
    requires=["websockets>=13"],
    patches=[
        Wrap(f"websockets.{flavour}.client:ClientConnection.{method}", wrapper, optional=True)
        for flavour, run in (("sync", _transfer), ("asyncio", _async_transfer))
        for method, wrapper in (
            ("send", partial(run, True)),
            ("recv", partial(run, False)),
            ("close", _close),
        )
    ],
)
