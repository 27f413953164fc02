"""The tap on `websockets`, through which openai, the Agents SDK and google-genai open their WebSockets."""

from typing import Any, NamedTuple
from urllib.parse import urlsplit

from turntrace.adapter import Adapter, Wrap, is_a
from turntrace.transports.websocket_calls import Address, Connections


def _address_of(connection: Any) -> Address | None:
    if (request := connection.request) is None:
        return None
    path, _, query = request.path.partition("?")
    server = urlsplit(f"//{''.join(request.headers.get_all('host')[-1:])}")
    socket = getattr(connection, "socket", None) or connection.transport.get_extra_info("ssl_object")
    scheme = "wss" if hasattr(socket, "cipher") else "ws"
    return Address(scheme, server.hostname or "", server.port, path.rstrip("/"), query)


_connections = Connections("websockets", _address_of)


class _Interruptions(NamedTuple):
    """Notes an exception that ends a send or a read."""

    connection: Any

    def __enter__(self) -> None: ...

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is not None and is_a(error, "ConnectionClosed"):
            _connections.closed(self.connection, error)
        elif error is not None:
            _connections.waited(self.connection)


def _send(send: Any, connection: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    _connections.sent(connection, args[0] if args else kwargs.get("message"))
    with _Interruptions(connection):
        return send(*args, **kwargs)


async def _async_send(send: Any, connection: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    _connections.sent(connection, args[0] if args else kwargs.get("message"))
    with _Interruptions(connection):
        return await send(*args, **kwargs)


def _recv(recv: Any, connection: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    with _Interruptions(connection):
        frame = recv(*args, **kwargs)
    _connections.received(connection, frame)
    return frame


async def _async_recv(recv: Any, connection: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    with _Interruptions(connection):
        frame = await recv(*args, **kwargs)
    _connections.received(connection, frame)
    return frame


def _close(close: Any, connection: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    _connections.closed(connection)
    return close(*args, **kwargs)


ADAPTER = Adapter(
    requires=["websockets>=13"],
    patches=[
        Wrap(f"websockets.{flavour}.client:ClientConnection.{method}", wrapper, optional=True)
        for flavour, send, recv in (("sync", _send, _recv), ("asyncio", _async_send, _async_recv))
        for method, wrapper in (("send", send), ("recv", recv), ("close", _close))
    ],
)
