"""The tap on aiohttp's WebSockets, which voice frameworks such as LiveKit Agents use."""

from typing import Any

from turntrace.adapter import Wrap
from turntrace.transports.websocket_calls import Address, Connections


def _address_of(socket: Any) -> Address:
    url = socket._response.url
    scheme = "wss" if url.scheme in ("wss", "https") else "ws"
    return Address(scheme, url.host or "", url.port, url.path.rstrip("/"), url.raw_query_string)


_connections = Connections("aiohttp", _address_of)


async def _send(send: Any, socket: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    _connections.sent(socket, args[0] if args else kwargs.get("data"))
    return await send(*args, **kwargs)


async def _receive(receive: Any, socket: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    message = await receive(*args, **kwargs)
    if not socket.closed:
        _connections.received(socket, message.data)
    else:
        _connections.closed(socket)
    return message


def _close(close: Any, socket: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    # `receive` calls this too, and has set the code by then, when the server is the one to close.
    _connections.closed(socket, ConnectionError() if socket.close_code else None)
    return close(*args, **kwargs)


_SOCKET = "aiohttp.client_ws:ClientWebSocketResponse"

PATCHES = [
    Wrap(f"{_SOCKET}.send_str,send_bytes", _send, optional=True),
    Wrap(f"{_SOCKET}.receive", _receive, optional=True),
    Wrap(f"{_SOCKET}.close", _close, optional=True),
]
