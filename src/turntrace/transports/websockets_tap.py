"""The tap on `websockets`, through which openai, the Agents SDK and google-genai open their WebSockets."""

from typing import Any
from urllib.parse import urlsplit

from turntrace.adapter import Adapter, Wrap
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


def _send(send: Any, connection: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    _connections.sent(connection, args[0] if args else kwargs.get("message"))
    try:
        return send(*args, **kwargs)
    except BaseException as error:
        _interrupted(connection, error)
        raise


async def _async_send(send: Any, connection: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    _connections.sent(connection, args[0] if args else kwargs.get("message"))
    try:
        return await send(*args, **kwargs)
    except BaseException as error:
        _interrupted(connection, error)
        raise


def _recv(recv: Any, connection: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    try:
        frame = recv(*args, **kwargs)
    except BaseException as error:
        _interrupted(connection, error)
        raise
    _connections.received(connection, frame)
    return frame


async def _async_recv(recv: Any, connection: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    try:
        frame = await recv(*args, **kwargs)
    except BaseException as error:
        _interrupted(connection, error)
        raise
    _connections.received(connection, frame)
    return frame


def _interrupted(connection: Any, error: BaseException) -> None:
    if any(kind.__name__ == "ConnectionClosed" for kind in type(error).__mro__):
        _connections.closed(connection, error)
    else:
        _connections.waited(connection)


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
