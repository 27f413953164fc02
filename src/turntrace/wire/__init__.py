"""One pure parser for each wire format, from bytes to a request and a reply in no provider's terms."""

from functools import cache, partial
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

from turntrace.model.calls import Request
from turntrace.wire.formats import FORMATS

if TYPE_CHECKING:
    from turntrace.wire.reader import ReplyReader

MAX_SHORT_BODY_BYTES = 16_000  # It is parsed as quickly as it could be compared with earlier ones.


def read_request(api: str, path: str, body: bytes) -> Request | None:
    """Parse a request's body. Return None if it is not a request of this format."""
    if len(body) <= MAX_SHORT_BODY_BYTES:
        return _parsed(api, path, body)
    from turntrace.wire.resent import recent

    return recent.read(body, partial(_parsed, api, path))


def _parsed(api: str, path: str, data: bytes) -> Request | None:
    module = _parser(api)
    body = module.Body.from_json(data)
    request: Request | None = body and module.read_request(path, body)
    if request is not None and request.api:  # The body is in another format, and the path in this one.
        if inner := _parsed(request.api, path, data):
            inner.api, inner.model, inner.stream = request.api, request.model, request.stream
            inner.asks_for_usage = True
        return inner
    if request is not None:
        body.complete(request, path)
    return request


def reply_reader(
    api: str, content_type: str, status: int, content: bool, request: Request | None = None
) -> "ReplyReader[Any]":
    """Return a reader for one reply. Without `content` it keeps no text, and skips most of a stream."""
    reader: ReplyReader[Any] = _parser(api).Reader(content_type, status, content, request or Request())
    return reader


@cache
def _parser(api: str) -> ModuleType:
    return import_module(f"{__name__}.{FORMATS[api].parser or api}")
