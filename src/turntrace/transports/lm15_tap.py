"""The tap on lm15, the HTTP client inside DSPy, which writes to sockets itself."""

from collections.abc import Callable
from functools import partial
from typing import Any

from turntrace.adapter import Adapter, Call, Wrap
from turntrace.recording.ending import abandon
from turntrace.records import Generation
from turntrace.transports.httpx_streams import WatchedAsyncChunks
from turntrace.transports.sending import Send, Tap, begin, route_of, watched_chunks


def _begin(call: Call) -> Send | None:
    request = call.arg("request")
    route = route_of(request.method, request.url.partition("?")[0])
    return begin("lm15", route, request.body) if route else None


def _watch(watched: Callable[[Any, Generation, object], Any], call: Call, send: Send, response: Any) -> None:
    """Record the body as it is read. lm15 has decompressed it by then."""
    generation = send.answered(response.status, {name.lower(): value for name, value in response.headers})
    response._chunks = watched(response._chunks, generation, send)
    response._release = partial(_release, response._release, generation)


def _release(release: Callable[[bool], Any], generation: Generation, body_consumed: bool) -> Any:
    abandon(generation)
    return release(body_consumed)


_TRANSPORTS = "dspy._vendor.lm15.transports"
_SYNC, _ASYNC = (Tap(_begin, partial(_watch, each)) for each in (watched_chunks, WatchedAsyncChunks))

ADAPTER = Adapter(
    requires=["dspy>=3.4"],
    patches=[
        Wrap(f"{_TRANSPORTS}._sync:StdlibTransport.stream", _SYNC.around),
        # Private, but `stream` comes here whether it is awaited or entered.
        Wrap(f"{_TRANSPORTS}._async:StdlibAsyncTransport._do_stream", _ASYNC.around_async),
    ],
)
