"""The tap on httpx and httpx2, through which nearly every model client sends."""

from functools import partial
from typing import Any

from turntrace.adapter import Adapter, Wrap, current, end, recording, start
from turntrace.diagnostics import guard
from turntrace.records import Generation
from turntrace.transports import httpx_streams
from turntrace.transports.retries import ATTEMPTS
from turntrace.wire.routes import api_for


def _send(package: str, send: Any, client: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    generation = _begin(args, kwargs)
    if generation is None:
        return send(*args, **kwargs)
    try:
        response = send(*args, **kwargs)
    except BaseException as error:
        _failed(generation, error)
        raise
    _answered(generation, response, package, is_async=False)
    return response


async def _async_send(package: str, send: Any, client: Any, args: Any, kwargs: Any) -> Any:
    generation = _begin(args, kwargs)
    if generation is None:
        return await send(*args, **kwargs)
    try:
        response = await send(*args, **kwargs)
    except BaseException as error:
        _failed(generation, error)
        raise
    _answered(generation, response, package, is_async=True)
    return response


def _begin(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Generation | None:
    with guard("reading a request"):
        request = args[0] if args else kwargs.get("request")
        if request is None or request.method != "POST":
            return None
        url = request.url
        path = url.path
        api = api_for(path)
        # A streamed upload has no `_content`, and reading it would take it from the server.
        if api is None or not hasattr(request, "_content") or not recording("httpx"):
            return None
        above = current()
        if isinstance(above, Generation) and not above.fallback:
            return None  # A transport above httpx is recording this call.
        attempts = ATTEMPTS.get()
        if attempts is not None and (retried := attempts.retried()) is not None:
            return retried
        return start(
            Generation(
                api=api,
                scheme=url.scheme,
                host=url.host,
                port=url.port,
                path=path,
                request_body=request.content,
            )
        )
    return None


def _failed(generation: Generation, error: BaseException) -> None:
    attempts = ATTEMPTS.get()
    if attempts is None:
        end(generation, error)
    else:
        attempts.hold(generation, None, error)


def _answered(generation: Generation, response: Any, package: str, is_async: bool) -> None:
    with guard("reading a response"):
        if response.status_code >= 400 and (attempts := ATTEMPTS.get()) is not None:
            attempts.hold(generation, response, None)
            return
        generation.status_code = response.status_code
        generation.content_type = response.headers.get("content-type", "")
        if not hasattr(response, "_content"):
            httpx_streams.watch(response, generation, package, is_async)
            return
        generation.chunks, generation.times = [response.content], [0]
    end(generation)


ADAPTER = Adapter(
    requires=["httpx>=0.23", "httpx2"],
    patches=[
        Wrap(f"{package}:{client}.send", partial(wrapper, package))
        for package in ("httpx", "httpx2")
        for client, wrapper in (("Client", _send), ("AsyncClient", _async_send))
    ],
)
