"""The tap on aiohttp's client, through which aiobotocore and google-genai's async calls send."""

import json
from functools import partial
from typing import Any

from turntrace.adapter import Adapter, Call, Wrap, end
from turntrace.recording.ending import abandon
from turntrace.recording.spans import receive
from turntrace.records import Generation
from turntrace.transports import aiohttp_websockets
from turntrace.transports.bodies import may_ask_a_model
from turntrace.transports.compression import decompressor_for
from turntrace.transports.sending import Route, Send, Tap, Watched, api_of, begin
from turntrace.util.clock import now_ns
from turntrace.util.diagnostics import guard
from turntrace.wire.formats import UNKNOWN

_watched = Watched()


def _begin(call: Call) -> Send | None:
    target = call.arg("str_or_url", "")
    api = api_of(call.arg("method", "").upper(), "/" + str(target).partition("?")[0])
    body, value = call.kwargs.get("data"), call.kwargs.get("json")
    if api is None or (api == UNKNOWN and not may_ask_a_model(body if value is None else value)):
        return None  # Before it is encoded.
    try:
        url = call.instance._build_url(target)
        body = body if value is None else json.dumps(value, default=str)
    except (ValueError, TypeError):
        return None  # aiohttp is about to refuse it too.
    route = Route(api, url.scheme, url.host or "", url.port, url.path)
    return begin("aiohttp", route, body, call.instance.headers, call.kwargs.get("headers"))


def _watch(call: Call, send: Send, response: Any) -> None:
    generation, reader = send.answered(response.status, response.headers), response.content
    decodes = call.kwargs.get("auto_decompress")
    if not (call.instance.auto_decompress if decodes is None else decodes):
        generation.exchange.decompress = decompressor_for(response.headers.get("content-encoding"))
    if reader.at_eof():
        end(generation)  # Every reply without a body shares one reader.
    else:
        _watched.add(reader, response, generation, _dropped)
        reader.on_eof(partial(_arrived, reader, generation))


def _end_if_read(reader: Any, generation: Generation) -> None:
    if reader.at_eof():
        end(generation)


def _arrived(reader: Any, generation: Generation) -> None:
    if not generation.ended:
        # Only now, as until its end a reader keeps the response alive.
        generation.exchange.keep_alive = reader
    _end_if_read(reader, generation)


def _dropped(generation: Generation) -> None:
    """End the call with its unread bytes too, as an app may drop the response and read on in `.content`."""
    with guard("ending a model call"):
        reader: Any = generation.exchange.keep_alive
        if reader is not None:
            # Not `receive`, which may wait for the worker: the garbage collector is the caller.
            generation.exchange.times.append(now_ns())
            generation.exchange.chunks.append(b"".join(reader._buffer)[reader._buffer_offset :])
    abandon(generation)


def _take(take: Any, reader: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    data = take(*args, **kwargs)
    if (generation := _watched.get(id(reader))) is not None:
        receive(generation, data)
        _end_if_read(reader, generation)
    return data


def _wait(wait: Any, reader: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    generation = _watched.get(id(reader))
    waiting = wait(*args, **kwargs)
    return waiting if generation is None else _watched_wait(waiting, generation)


async def _watched_wait(waiting: Any, generation: Generation) -> None:
    generation.exchange.idle = False
    try:
        await waiting
    except Exception as error:
        end(generation, error)
        raise
    finally:
        # A cancelled read leaves the reply open, and the app may go on with it.
        generation.exchange.idle, generation.exchange.last_read_ns = True, now_ns()


def _release(release: Any, response: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    reader: Any = getattr(response, "content", None)
    if (generation := _watched.get(id(reader))) is not None:
        abandon(generation, reader.exception())
    return release(*args, **kwargs)


ADAPTER = Adapter(
    requires=["aiohttp>=3.9"],
    patches=[
        Wrap("aiohttp.client:ClientSession._request", Tap(_begin, _watch).around_async),
        # Private, but every way of reading a reply goes through these two.
        Wrap("aiohttp.streams:StreamReader._read_nowait_chunk", _take),
        Wrap("aiohttp.streams:StreamReader._wait", _wait),
        Wrap("aiohttp.client_reqrep:ClientResponse.release,close", _release),
        *aiohttp_websockets.PATCHES,
    ],
)
