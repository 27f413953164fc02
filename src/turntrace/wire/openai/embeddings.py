"""Embeddings. The vectors are never decoded or kept."""

from collections.abc import Iterable

from msgspec import Raw

from turntrace.model.calls import Request
from turntrace.model.messages import Prompt
from turntrace.wire.decoding import ABSENT, Count, Decoder, Shape, Word
from turntrace.wire.errors import Problem, note_problem
from turntrace.wire.normalize import parameters, read_texts
from turntrace.wire.openai.options import Options
from turntrace.wire.openai.usage import Counts, note_usage
from turntrace.wire.vectors import VectorReader


class _Request(Options):
    input: Raw = ABSENT
    prompt: Raw = ABSENT  # Ollama's older route
    dimensions: Count = None
    encoding_format: Word = None


class _Embeddings(Shape):
    id: str | None = None
    model: str | None = None
    usage: Counts | None = None
    error: Problem | str | None = None


_read_request = Decoder(_Request)


def read_request(path: str, data: bytes) -> Request | None:
    body = _read_request(data)
    if body is None or not (body.input or body.prompt) or not body.model_at(path):
        return None
    formats = [body.encoding_format] if body.encoding_format else None
    return Request(
        user=body.end_user(),
        model=body.model_at(path),
        operation="embeddings",
        parameters=parameters({"encoding_formats": formats, "dimensions": body.dimensions}),
        prompt=Prompt(history=[body.input or body.prompt], read_entry=read_texts),
    )


class Reader(VectorReader[_Embeddings]):
    decode = Decoder(_Embeddings)

    def read_events(self, events: Iterable[_Embeddings]) -> None:
        for body in events:
            self.reply.id, self.reply.model = body.id, body.model
            if (counts := body.usage) and counts.total_tokens:
                # An embedding has no output, so some servers give only the total.
                counts.prompt_tokens = counts.prompt_tokens or counts.input_tokens or counts.total_tokens
                counts.completion_tokens = counts.completion_tokens or 0
            note_usage(self.reply, counts)
            note_problem(self.reply, body.error)
