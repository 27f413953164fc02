"""Embeddings. The vectors are never decoded or kept."""

from collections.abc import Iterable

from msgspec import Raw

from turntrace.calls import Request
from turntrace.messages import Message, Prompt, Text
from turntrace.wire.decoding import ABSENT, Count, Decoder, Shape, Word
from turntrace.wire.errors import Problem, note_problem
from turntrace.wire.neutral import parameters
from turntrace.wire.openai.options import Options
from turntrace.wire.openai.usage import Counts, note_usage
from turntrace.wire.reader import ReplyReader


class _Request(Options):
    input: Raw = ABSENT
    dimensions: Count = None
    encoding_format: Word = None


class _Embeddings(Shape):
    id: str | None = None
    model: str | None = None
    usage: Counts | None = None
    error: Problem | str | None = None


_read_request = Decoder(_Request)
_read_inputs: Decoder[str | list[object]] = Decoder(str | list[object])


def read_request(path: str, data: bytes) -> Request | None:
    body = _read_request(data)
    if body is None or not body.input or not body.model_at(path):
        return None
    formats = [body.encoding_format] if body.encoding_format else None
    return Request(
        model=body.model_at(path),
        operation="embeddings",
        parameters=parameters({"encoding_formats": formats, "dimensions": body.dimensions}),
        prompt=Prompt(history=[body.input], read_entry=read_texts),
    )


def read_texts(raw: Raw) -> list[Message]:
    """Inputs that are token numbers are left out."""
    inputs = _read_inputs(raw) or []
    texts = [inputs] if isinstance(inputs, str) else [each for each in inputs if isinstance(each, str)]
    return [Message("user", [*map(Text, texts)])] if texts else []


class Reader(ReplyReader[_Embeddings]):
    decode = Decoder(_Embeddings)

    def __init__(self, content_type: str, status: int, content: bool) -> None:
        super().__init__(content_type, status, content=False)

    def read_events(self, events: Iterable[_Embeddings]) -> None:
        for body in events:
            self.reply.id, self.reply.model = body.id, body.model
            note_usage(self.reply, body.usage)
            note_problem(self.reply, body.error)
