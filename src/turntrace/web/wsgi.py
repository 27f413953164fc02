"""WSGI: a request lasts until the server closes its body."""

from collections.abc import Iterator
from typing import Any

from turntrace.model.blocks import Entries
from turntrace.recording.activation import UNIT
from turntrace.web.request import Request, is_in_nothing, may_begin_request

_enter, _leave = UNIT.variable.set, UNIT.variable.reset
_NO_MORE: Any = object()


class _Request(Request):
    def headers(self) -> dict[str, str]:
        # WSGI gives a header's bytes as Latin-1.
        return {
            key[5:].lower().replace("_", "-"): str(text).encode("latin-1", "replace").decode(errors="replace")
            for key, text in list(self.raw.items())
            if key.startswith("HTTP_")
        }


class _Body:
    """Runs each step of a body inside its request, on whichever thread takes it."""

    __slots__ = ("_body", "_chunks", "_entries", "_request")

    def __init__(self, body: Any, request: Request, entries: Entries) -> None:
        self._body, self._request, self._entries = body, request, entries
        self._chunks: Iterator[bytes] | None = None

    def __iter__(self) -> Iterator[bytes]:
        return self

    def __next__(self) -> bytes:
        token = _enter(self._entries)
        try:
            if self._chunks is None:
                self._chunks = iter(self._body)
            chunk: bytes = next(self._chunks, _NO_MORE)
        except BaseException as error:
            self._request.error = error
            raise
        finally:
            _leave(token)
        if chunk is _NO_MORE:
            raise StopIteration
        return chunk

    def close(self) -> None:
        token = _enter(self._entries)
        try:
            if hasattr(self._body, "close"):
                self._body.close()
        finally:
            _leave(token)
            self._request.end()

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_body"), name)

    def __del__(self) -> None:
        if not self._request.ended:  # Test clients may never close it.
            self._request.end(GeneratorExit())


def serve(app: Any, _: Any, args: Any, kwargs: Any) -> Any:
    environ = args[0] if args else kwargs["environ"]
    # An upgraded connection carries many prompts, and its messages cannot be seen from here.
    if environ.get("HTTP_UPGRADE", "").lower() == "websocket" or not (is_in_nothing() or may_begin_request()):
        return app(*args, **kwargs)
    request = _Request(environ, environ.get("REQUEST_METHOD"))
    token = _enter(entries := request.as_entries())
    try:
        body = app(*args, **kwargs)
    except BaseException as error:
        request.end(error)
        raise
    finally:
        _leave(token)
    # A Django response says if its work is done, and a server must get back the very file that it is to send.
    is_done = not getattr(body, "streaming", True)
    if is_done or type(body) is environ.get("wsgi.file_wrapper") or hasattr(body, "fileno"):
        request.end()
        return body
    return _Body(body, request, entries)
