"""One pure parser for each wire format, from bytes to a neutral request and reply."""

from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from turntrace.model.calls import Request
    from turntrace.wire.reader import ReplyReader

# Each module has `read_request` and `Reader`, and is imported when its format is first seen.
FORMATS = {
    "openai.chat": "openai.chat",
    "openai.completions": "openai.completions",
    "openai.responses": "openai.responses",
    "openai.embeddings": "openai.embeddings",
    "anthropic.messages": "anthropic.messages",
    "gemini.generate": "gemini.generate",
    "gemini.interactions": "gemini.interactions",
    "gemini.embed": "gemini.embed",
    "bedrock.converse": "bedrock.converse",
    "bedrock.invoke": "bedrock.invoke",
    "ollama.chat": "ollama",
    "ollama.generate": "ollama",
    "ollama.embed": "ollama",
}


def read_request(api: str, path: str, body: bytes) -> "Request | None":
    """What `body` asks for, or None if it is not a request of this format."""
    request: Request | None = _format(api).read_request(path, body)
    return request


def reply_reader(api: str, content_type: str, status: int, content: bool) -> "ReplyReader[Any]":
    """A reader for one reply. Without `content` it keeps no text, and skips most of a stream."""
    reader: ReplyReader[Any] = _format(api).Reader(content_type, status, content)
    return reader


@cache
def _format(api: str) -> Any:
    return import_module(f"{__name__}.{FORMATS[api]}")
