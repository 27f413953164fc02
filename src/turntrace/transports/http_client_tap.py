"""The tap on `http.client`, through which `urllib.request` sends. `startup/http_client.py` loads it."""

from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from turntrace.adapter import Adapter, Call, Wrap, end
from turntrace.recording.ending import abandon
from turntrace.recording.spans import receive
from turntrace.transports.compression import decompressor_for
from turntrace.transports.sending import Send, Tap, Watched, begin, route_of
from turntrace.util.diagnostics import guard

_unanswered: WeakKeyDictionary[Any, Send] = WeakKeyDictionary()  # By connection.
_watched = Watched()


def begin_call(connection: Any, target: str, body: object) -> Send | None:
    """Open the call whose headers `connection` is about to send. Enter the result around that."""
    scheme = "https" if connection.default_port == 443 else "http"
    host, port = connection._tunnel_host or connection.host, connection._tunnel_port or connection.port
    route = route_of(connection._method, target, scheme, host, port)
    send = begin("http-client", route, body) if route else None
    if send is not None:
        lines = (line.decode("latin-1").partition(": ") for line in connection._buffer[1:])
        send.generation.exchange.request_headers = ({name: value for name, _, value in lines},)
        _unanswered[connection] = send
    return send


def _resume(call: Call) -> Send | None:
    send = _unanswered.pop(call.instance, None) if _unanswered else None
    return None if send is None or send.generation.ended else send


def _watch(call: Call, send: Send, response: Any) -> None:
    generation = send.answered(response.status, response.headers)
    generation.exchange.decompress = decompressor_for(response.headers.get("content-encoding"))
    _watched.add(response, response, generation)


def _close_connection(close: Any, connection: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if _unanswered and (send := _unanswered.pop(connection, None)):
        abandon(send.generation)
    return close(*args, **kwargs)


def _read(fills: bool, read: Any, response: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Record what a read gives, or with `fills` what it puts in the app's buffer."""
    if (generation := _watched.idle(response)) is None:
        return read(*args, **kwargs)
    result = _watched.read(generation, read, args, kwargs)
    with guard("reading a response"):
        if result:
            data = bytes(memoryview(args[0] if args else kwargs["b"])[:result]) if fills else result
            receive(generation, data)
        if response.isclosed() or response.length == 0:
            end(generation)
    return result


ADAPTER = Adapter(
    requires=[],
    patches=[
        Wrap("http.client:HTTPConnection.getresponse", Tap(_resume, _watch).around, hot=True),
        Wrap("http.client:HTTPConnection.close", _close_connection, hot=True),
        Wrap("http.client:HTTPResponse.read,read1,readline", partial(_read, False), hot=True),
        Wrap("http.client:HTTPResponse.readinto", partial(_read, True), hot=True),
        Wrap("http.client:HTTPResponse.close", _watched.around_close, hot=True),
    ],
)
