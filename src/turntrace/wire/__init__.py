"""One pure parser for each wire format, from bytes to a request and a reply in no provider's terms."""

from functools import cache, partial
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

from turntrace.model.calls import Request
from turntrace.wire.formats import FORMATS

if TYPE_CHECKING:
    from turntrace.wire.reader import ReplyReader
    from turntrace.wire.resent import RecentHistories

MAX_SHORT_BODY_BYTES = 16_000  # It is parsed as quickly as it could be compared with earlier ones.


def read_request(api: str, path: str, body: bytes) -> Request | None:
    """Parse a request's body. Return None if it is not a request of this format."""
    parse = parser(api).read_request
    is_short = len(body) <= MAX_SHORT_BODY_BYTES
    request = parse(path, body) if is_short else _recent().read(body, partial(parse, path))
    if request is not None and request.prompt is not None:
        request.offers_tools = request.prompt.tools is not None
    return request


def reply_reader(
    api: str, content_type: str, status: int, content: bool, request: Request | None = None
) -> "ReplyReader[Any]":
    """Return a reader for one reply. Without `content` it keeps no text, and skips most of a stream."""
    reader: ReplyReader[Any] = parser(api).Reader(content_type, status, content)
    reader.request = request or reader.request
    return reader


@cache
def _recent() -> "RecentHistories":
    from turntrace.wire.resent import RecentHistories

    return RecentHistories()


@cache
def parser(api: str) -> ModuleType:
    return import_module(f"{__name__}.{FORMATS[api].parser or api}")
