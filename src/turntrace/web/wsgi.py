"""WSGI: a request lasts until the server closes its body."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from turntrace.adapter import is_outermost
from turntrace.recording.activation import UNIT
from turntrace.web.request import Request


class _Body:
    """Runs each step of a body inside its request, on whichever thread takes it."""

    def __init__(self, body: Any, request: Request) -> None:
        self._body, self._request = body, request
        self._chunks: Iterator[bytes] | None = None

    def __iter__(self) -> Iterator[bytes]:
        return self

    def __next__(self) -> bytes:
        if self._chunks is None:
            self._chunks = _inside(self._request, iter, self._body)
        chunk: bytes = _inside(self._request, next, self._chunks)
        return chunk

    def close(self) -> None:
        try:
            if hasattr(self._body, "close"):
                _inside(self._request, self._body.close)
        finally:
            self._request.end()

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("_body"), name)

    def __del__(self) -> None:
        if not self._request.ended:  # Test clients may never close it.
            self._request.end(GeneratorExit())


def _inside(request: Request, function: Any, *args: Any, **kwargs: Any) -> Any:
    token = UNIT.set(request)
    try:
        return function(*args, **kwargs)
    except StopIteration:
        raise
    except BaseException as error:
        request.end(error)
        raise
    finally:
        UNIT.reset(token)


def _headers_in(environ: Any) -> dict[str, str]:
    # WSGI gives a header's bytes as Latin-1.
    return {
        key[5:].lower().replace("_", "-"): str(value).encode("latin-1", "replace").decode(errors="replace")
        for key, value in list(environ.items())
        if key.startswith("HTTP_")
    }


def serve(app: Any, _: Any, args: Any, kwargs: Any) -> Any:
    environ = args[0] if args else kwargs["environ"]
    # An upgraded connection carries many prompts, and its messages cannot be seen from here.
    if environ.get("HTTP_UPGRADE", "").lower() == "websocket" or not is_outermost():
        return app(*args, **kwargs)
    request = Request(environ.get("REQUEST_METHOD"), partial(_headers_in, environ))
    body = _inside(request, app, *args, **kwargs)
    # A server must get back the very file that it is to send, and a Django response says if its work is done.
    is_file = type(body) is environ.get("wsgi.file_wrapper") or hasattr(body, "fileno")
    if is_file or not getattr(body, "streaming", True):
        request.end()
        return body
    return _Body(body, request)
