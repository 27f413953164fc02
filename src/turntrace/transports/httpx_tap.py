"""The tap on httpx and httpx2, through which nearly every model client sends."""

from functools import partial
from typing import Any

from turntrace.adapter import Adapter, Call, Wrap
from turntrace.transports import httpx_streams
from turntrace.transports.sending import Send, begin, received_whole, route_of
from turntrace.transports.stream_usage import UsageRequest, usage_request
from turntrace.util.diagnostics import swallow


def _send(package: str, send: Any, client: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if (begun := _begin(package, send, args, kwargs)) is None:
        return send(*args, **kwargs)
    call, asking = begun
    with call:
        response = asking.send() if asking else send(*args, **kwargs)
        if asking and asking.was_refused(response):
            response.close()
            response = send(*args, **kwargs)
    _answered(call, asking, response, package, False)
    return response


async def _async_send(package: str, send: Any, client: Any, args: Any, kwargs: Any) -> Any:
    if (begun := _begin(package, send, args, kwargs)) is None:
        return await send(*args, **kwargs)
    call, asking = begun
    with call:
        response = await (asking.send() if asking else send(*args, **kwargs))
        if asking and asking.was_refused(response):
            await response.aclose()
            response = await send(*args, **kwargs)
    _answered(call, asking, response, package, True)
    return response


def _begin(package: str, send: Any, args: Any, kwargs: Any) -> tuple[Send, UsageRequest | None] | None:
    call = asking = None
    try:
        request = args[0] if args else kwargs.get("request")
        url = request and request.url._uri_reference  # Private, but far quicker to read.
        if url and (route := route_of(request.method, url.path or "/", url.scheme, url.host or "", url.port)):
            # A form has no `_content`.
            call = begin("httpx", route, getattr(request, "_content", request.stream), request.headers)
            if call and call.generation.pipeline.settings.stream_usage:
                asking = usage_request(call.generation, package, Call(send, None, args, kwargs))
    except Exception as error:
        swallow(error, "reading a request")
    return None if call is None else (call, asking)


def _answered(call: Send, asking: UsageRequest | None, response: Any, package: str, is_async: bool) -> None:
    try:
        generation = call.answered(response.status_code, response.headers)
        if hasattr(response, "_content"):
            received_whole(generation, response._content)
        else:
            httpx_streams.watch(response, generation, package, is_async)
        if asking:
            asking.hide_from(response, is_async)
    except Exception as error:
        swallow(error, "reading a response")


ADAPTER = Adapter(
    requires=["httpx>=0.23", "httpx2"],
    patches=[
        Wrap(f"{package}:{client}.send", partial(wrapper, package))
        for package in ("httpx", "httpx2")
        for client, wrapper in (("Client", _send), ("AsyncClient", _async_send))
    ],
)
