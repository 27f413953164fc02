"""The tap on `http.client`, through which `urllib.request` sends. `startup/http_client.py` loads it."""

from functools import partial
from typing import Any
from urllib.parse import unquote, urlsplit
from weakref import WeakKeyDictionary

from turntrace.adapter import Adapter, Wrap, end
from turntrace.recording.ending import abandon
from turntrace.recording.spans import receive
from turntrace.transports.compression import decompressor_for
from turntrace.transports.sending import Route, Send, Watched, api_of, begin
from turntrace.util.diagnostics import guard

_unanswered: WeakKeyDictionary[Any, Send] = WeakKeyDictionary()  # By connection.
_watched = Watched()


def begin_call(connection: Any, target: str, body: object) -> Send | None:
    """Open the call whose headers `connection` is about to send. Enter the result around that."""
    url = urlsplit(f"//{target}" if target.startswith("/") else target)
    if (api := api_of(connection._method, url.path)) is None:
        return None
    scheme = url.scheme or ("https" if connection.default_port == 443 else "http")
    host, port = connection._tunnel_host or connection.host, connection._tunnel_port or connection.port
    if url.hostname:  # A whole URL is what is sent to a proxy.
        host, port = url.hostname, url.port
    send = begin("http-client", Route(api, scheme, host, port, unquote(url.path)), body)
    if send is not None:
        lines = (line.decode("latin-1").partition(": ") for line in connection._buffer[1:])
        send.generation.exchange.request_headers = ({name: value for name, _, value in lines},)
        _unanswered[connection] = send
    return send


def _getresponse(getresponse: Any, connection: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    send = _unanswered.pop(connection, None) if _unanswered else None
    if send is None or send.generation.ended:
        return getresponse(*args, **kwargs)
    with send:
        response = getresponse(*args, **kwargs)
    with guard("reading a response"):
        generation = send.answered(response.status, response.headers)
        generation.exchange.decompress = decompressor_for(response.headers.get("content-encoding"))
        _watched.add(response, response, generation)
    return response


def _close_connection(close: Any, connection: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if _unanswered and (send := _unanswered.pop(connection, None)):
        abandon(send.generation)
    return close(*args, **kwargs)


def _read(fills: bool, read: Any, response: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Record what a read gives, or with `fills` what it puts in the app's buffer."""
    generation = _watched.get(id(response))
    if generation is None or generation.ended or not generation.exchange.idle:  # Reads call one another.
        return read(*args, **kwargs)
    generation.exchange.idle = False
    try:
        result = read(*args, **kwargs)
    except BaseException as error:
        end(generation, error)
        raise
    with guard("reading a response"):
        if result:
            receive(
                generation, bytes(memoryview(args[0] if args else kwargs["b"])[:result]) if fills else result
            )
        generation.exchange.idle = True
        if response.isclosed() or response.length == 0:
            end(generation)
    return result


def _close(close: Any, response: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if (generation := _watched.get(id(response))) is not None and generation.exchange.idle:
        abandon(generation)
    return close(*args, **kwargs)


ADAPTER = Adapter(
    requires=[],
    patches=[
        Wrap("http.client:HTTPConnection.getresponse", _getresponse, hot=True),
        Wrap("http.client:HTTPConnection.close", _close_connection, hot=True),
        Wrap("http.client:HTTPResponse.read,read1,readline", partial(_read, False), hot=True),
        Wrap("http.client:HTTPResponse.readinto", partial(_read, True), hot=True),
        Wrap("http.client:HTTPResponse.close", _close, hot=True),
    ],
)
