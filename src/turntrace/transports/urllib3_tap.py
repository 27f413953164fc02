"""The tap on urllib3, through which botocore and requests send."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote, urlsplit

from turntrace.adapter import Adapter, Call, Wrap, end
from turntrace.recording.ending import abandon
from turntrace.recording.spans import receive
from turntrace.records import Generation
from turntrace.transports.compression import decompressor_for
from turntrace.transports.sending import Route, Send, Watched, api_of, begin, received_whole, watched_chunks
from turntrace.util.diagnostics import guard

_watched = Watched()


def _urlopen(urlopen: Any, pool: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    call = _begin(Call(urlopen, pool, args, kwargs))
    if call is None:
        return urlopen(*args, **kwargs)
    with call:
        response = urlopen(*args, **kwargs)
    with guard("reading a response"):
        generation = call.answered(response.status, response.headers)
        if kwargs.get("preload_content", True):
            received_whole(generation, response.data)
        else:
            _watched.add(response, response, generation)
    return response


def _begin(call: Call) -> Send | None:
    with guard("reading a request"):
        target = call.arg("url", "")
        if api := api_of(call.arg("method", "").upper(), target.partition("?")[0]):
            url, pool = urlsplit(target), call.instance
            server = url if url.hostname else None  # A whole URL is what is sent to a proxy.
            host, port = (server.hostname, server.port) if server else (pool.host, pool.port)
            route = Route(api, url.scheme or pool.scheme, host or "", port, unquote(url.path))
            return begin("urllib3", route, call.arg("body"), call.arg("headers") or pool.headers)
    return None


def _reading(response: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Generation | None:
    """Return the call that this read belongs to, or None if it is nested in a read that we record."""
    generation = _watched.get(id(response))
    if generation is None or generation.ended or not generation.exchange.idle:
        return None
    decodes = args[1] if len(args) > 1 else kwargs.get("decode_content")
    if (
        not (response.decode_content if decodes is None else decodes)
        and generation.exchange.decompress is None
    ):
        generation.exchange.decompress = decompressor_for(response.headers.get("content-encoding"))
    return generation


def _read(read: Any, response: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    generation = _reading(response, args, kwargs)
    if generation is None:
        return read(*args, **kwargs)
    generation.exchange.idle = False
    try:
        data = read(*args, **kwargs)
    except BaseException as error:
        end(generation, error)
        raise
    if data:
        receive(generation, data)
    generation.exchange.idle = True
    # After the connection's last byte, a decompressor may still have more to give.
    amount = args[0] if args else kwargs.get("amt")
    if response.isclosed() and not (data and amount and "content-encoding" in response.headers):
        end(generation)
    return data


def _stream(stream: Any, response: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Iterator[bytes]:
    chunks: Iterator[bytes] = stream(*args, **kwargs)
    generation = _reading(response, args, kwargs)
    return chunks if generation is None else watched_chunks(chunks, generation, response)


def _close(close: Any, response: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if (generation := _watched.get(id(response))) is not None and generation.exchange.idle:
        abandon(generation)
    return close(*args, **kwargs)


ADAPTER = Adapter(
    requires=["urllib3>=1.26"],
    patches=[
        Wrap("urllib3.connectionpool:HTTPConnectionPool.urlopen", _urlopen),
        Wrap("urllib3.response:HTTPResponse.read", _read),
        Wrap("urllib3.response:HTTPResponse.read1", _read, optional=True),
        Wrap("urllib3.response:HTTPResponse.stream", _stream),
        Wrap("urllib3.response:HTTPResponse.read_chunked", _stream),
        Wrap("urllib3.response:HTTPResponse.close", _close),
    ],
)
