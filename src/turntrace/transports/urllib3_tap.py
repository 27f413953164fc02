"""The tap on urllib3, through which botocore and requests send."""

from collections.abc import Iterator
from typing import Any

from turntrace.adapter import Adapter, Call, Wrap, end
from turntrace.recording.spans import receive
from turntrace.records import Generation
from turntrace.transports.compression import decompressor_for
from turntrace.transports.sending import Send, Tap, Watched, begin, received_whole, route_of, watched_chunks

_watched = Watched()


def _begin(call: Call) -> Send | None:
    pool, target = call.instance, call.arg("url", "").partition("?")[0]
    route = route_of(call.arg("method", ""), target, pool.scheme, pool.host, pool.port)
    return begin("urllib3", route, call.arg("body"), call.arg("headers") or pool.headers) if route else None


def _watch(call: Call, send: Send, response: Any) -> None:
    generation = send.answered(response.status, response.headers)
    if call.kwargs.get("preload_content", True):
        received_whole(generation, response.data)
    else:
        _watched.add(response, response, generation)


def _reading(response: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Generation | None:
    """Return the call that this read belongs to, or None if it is nested in a read that we record."""
    if (generation := _watched.idle(response)) is None:
        return None
    decodes = args[1] if len(args) > 1 else kwargs.get("decode_content")
    is_raw = not (response.decode_content if decodes is None else decodes)
    if is_raw and generation.exchange.decompress is None:
        generation.exchange.decompress = decompressor_for(response.headers.get("content-encoding"))
    return generation


def _read(read: Any, response: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    generation = _reading(response, args, kwargs)
    if generation is None:
        return read(*args, **kwargs)
    if data := _watched.read(generation, read, args, kwargs):
        receive(generation, data)
    # After the connection's last byte, a decompressor may still have more to give.
    amount = args[0] if args else kwargs.get("amt")
    if response.isclosed() and not (data and amount and "content-encoding" in response.headers):
        end(generation)
    return data


def _stream(stream: Any, response: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Iterator[bytes]:
    chunks: Iterator[bytes] = stream(*args, **kwargs)
    generation = _reading(response, args, kwargs)
    return chunks if generation is None else watched_chunks(chunks, generation, response)


ADAPTER = Adapter(
    requires=["urllib3>=1.26"],
    patches=[
        Wrap("urllib3.connectionpool:HTTPConnectionPool.urlopen", Tap(_begin, _watch).around),
        Wrap("urllib3.response:HTTPResponse.read", _read),
        Wrap("urllib3.response:HTTPResponse.read1", _read, optional=True),
        Wrap("urllib3.response:HTTPResponse.stream,read_chunked", _stream),
        Wrap("urllib3.response:HTTPResponse.close", _watched.around_close),
    ],
)
