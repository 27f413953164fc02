"""One pure parser for each wire format, from bytes to a request and a reply in no provider's terms."""

from functools import cache
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

from turntrace.model.calls import Request
from turntrace.wire.formats import FORMATS

if TYPE_CHECKING:
    from turntrace.wire.reader import ReplyReader


def read_request(api: str, path: str, body: bytes) -> Request | None:
    """Parse a request's body. Return None if it is not a request of this format."""
    request: Request | None = _parser(api).read_request(path, body)
    if request is not None and request.prompt is not None:
        request.offers_tools = request.prompt.tools is not None
    return request


def reply_reader(
    api: str, content_type: str, status: int, content: bool, request: Request | None = None
) -> "ReplyReader[Any]":
    """Return a reader for one reply. Without `content` it keeps no text, and skips most of a stream."""
    reader: ReplyReader[Any] = _parser(api).Reader(content_type, status, content)
    reader.request = request or reader.request
    return reader


@cache
def _parser(api: str) -> ModuleType:
    return import_module(f"{__name__}.{FORMATS[api].parser or api}")
