"""TURNTRACE_STREAM_USAGE: asks a chat stream for its usage, and keeps the answer from the app."""

import re
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import aclosing
from functools import partial
from typing import Any

import msgspec
from msgspec import Raw, Struct

from turntrace.adapter import Call
from turntrace.records import Generation
from turntrace.transports.httpx_streams import stream_class
from turntrace.wire.formats import FORMATS

MAX_HELD_EVENT_BYTES = 16 << 20  # The start of a longer one is passed on before its end has come.

_EVENT_END = re.compile(rb"\n\r?\n")
_NULL_USAGE = re.compile(rb',\s*"usage":\s*null')
_USAGE = re.compile(rb'"usage":\s*\{')
# A choice that tells the app nothing, as gateways put beside the usage, is no reason to keep its event.
_CONTENT = re.compile(
    rb'"(?:content|reasoning\w*|refusal|text|finish_reason|arguments)":\s*"[^"]|"error":\s*[{"]'
)
_refusing: set[tuple[str, int | None, bytes]] = set()


def usage_request(generation: Generation, package: str, call: Call) -> "UsageRequest | None":
    """Return the request with `include_usage`, if it is a chat stream that lacks it and may be altered."""
    request = call.arg("request")
    is_signed = request.headers.get("authorization", "").startswith("AWS4")
    if not FORMATS[generation.api].usage_is_optional or is_signed:
        return None
    try:
        body = msgspec.json.decode(request.content, type=dict[str, Raw])
        options = msgspec.json.decode(body.get("stream_options", b"null"), type=dict[str, Any] | None) or {}
    except msgspec.DecodeError:
        return None
    server = (generation.exchange.host, generation.exchange.port, bytes(body.get("model", b"")))
    if bytes(body.get("stream", b"")) != b"true" or options.get("include_usage") or server in _refusing:
        return None
    headers = request.headers.copy()
    headers.pop("content-length", None)
    content = msgspec.json.encode({**body, "stream_options": {**options, "include_usage": True}})
    altered = type(request)(request.method, request.url, headers=headers, content=content)
    altered.extensions = request.extensions
    call.replace("request", altered)
    return UsageRequest(partial(call.function, *call.args, **call.kwargs), request, package, server)


class UsageRequest(Struct):
    send: Callable[[], Any]
    _original: Any
    _package: str
    _server: tuple[str, int | None, bytes]
    _refused: bool = False

    def was_refused(self, response: Any) -> bool:
        """Some servers reject the option. The request is then sent again as the app made it."""
        self._refused = response.status_code in (400, 422)
        return self._refused

    def hide_from(self, response: Any, is_async: bool) -> None:
        response.request = self._original
        if not response.is_success:
            return
        if self._refused:
            _refusing.add(self._server)
        elif hasattr(response, "_content"):
            response._content = _without_usage(bytearray(), response.content, last=True)
        else:
            filtered = stream_class(_AsyncFiltered if is_async else _SyncFiltered, self._package, is_async)
            response.stream = filtered(response)


def _without_usage(rest: bytearray, chunk: bytes, last: bool = False) -> bytes:
    """Return the events that `chunk` completes, except one with only usage. `rest` keeps what is left."""
    searched, start, kept = max(0, len(rest) - 2), 0, []
    rest += chunk
    for end in [found.end() for found in _EVENT_END.finditer(rest, searched)] + [len(rest)] * last:
        event, start = bytes(rest[start:end]), end
        if not (event.lstrip().startswith(b"data:") and _USAGE.search(event)) or _CONTENT.search(event):
            kept.append(_NULL_USAGE.sub(b"", event))
    del rest[:start]
    if len(rest) > MAX_HELD_EVENT_BYTES:
        kept.append(bytes(rest))
        rest.clear()
    return b"".join(kept)


class _Filtered:
    def __init__(self, response: Any) -> None:
        # A second response decompresses, so the app gets its own client's decoding and errors.
        headers = {"content-encoding": response.headers.pop("content-encoding", "identity")}
        self._plain = type(response)(response.status_code, headers=headers, stream=response.stream)
        self._strip = partial(_without_usage, bytearray())


class _SyncFiltered(_Filtered):
    def __iter__(self) -> Iterator[bytes]:
        yield from filter(None, map(self._strip, self._plain.iter_bytes()))
        if rest := self._strip(b"", last=True):
            yield rest

    def close(self) -> None:
        self._plain.close()


class _AsyncFiltered(_Filtered):
    async def __aiter__(self) -> AsyncIterator[bytes]:
        async with aclosing(self._plain.aiter_bytes()) as chunks:
            async for chunk in chunks:
                if kept := self._strip(chunk):
                    yield kept
        if rest := self._strip(b"", last=True):
            yield rest

    async def aclose(self) -> None:
        await self._plain.aclose()
