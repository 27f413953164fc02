"""The tap on lm15, the HTTP client inside DSPy, which writes to sockets itself."""

from collections.abc import Callable
from functools import partial
from typing import Any
from urllib.parse import unquote, urlsplit

from turntrace.adapter import Adapter, Call, Wrap
from turntrace.recording.ending import abandon
from turntrace.records import Generation
from turntrace.transports.httpx_streams import WatchedAsyncChunks
from turntrace.transports.sending import Route, Send, api_of, begin, watched_chunks
from turntrace.util.diagnostics import guard


def _send(send: Any, transport: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    call = _begin(Call(send, transport, args, kwargs))
    if call is None:
        return send(*args, **kwargs)
    with call:
        response = send(*args, **kwargs)
    _watch(call, response, watched_chunks)
    return response


async def _async_send(send: Any, transport: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    call = _begin(Call(send, transport, args, kwargs))
    if call is None:
        return await send(*args, **kwargs)
    with call:
        response = await send(*args, **kwargs)
    _watch(call, response, WatchedAsyncChunks)
    return response


def _begin(call: Call) -> Send | None:
    with guard("reading a request"):
        request = call.arg("request")
        try:
            url = urlsplit(request.url)
            port = url.port
        except ValueError:
            return None  # lm15 is about to refuse it too.
        if api := api_of(request.method.upper(), url.path):
            return begin(
                "lm15", Route(api, url.scheme, url.hostname or "", port, unquote(url.path)), request.body
            )
    return None


def _watch(call: Send, response: Any, watched: Callable[[Any, Generation, object], Any]) -> None:
    """Record the body as it is read. lm15 has decompressed it by then."""
    with guard("reading a response"):
        generation = call.answered(response.status, {name.lower(): value for name, value in response.headers})
        response._chunks = watched(response._chunks, generation, call)
        response._release = partial(_release, response._release, generation)


def _release(release: Callable[[bool], Any], generation: Generation, body_consumed: bool) -> Any:
    abandon(generation)
    return release(body_consumed)


_TRANSPORTS = "dspy._vendor.lm15.transports"

ADAPTER = Adapter(
    requires=["dspy>=3.4"],
    patches=[
        Wrap(f"{_TRANSPORTS}._sync:StdlibTransport.stream", _send),
        # Private, but `stream` comes here whether it is awaited or entered.
        Wrap(f"{_TRANSPORTS}._async:StdlibAsyncTransport._do_stream", _async_send),
    ],
)
