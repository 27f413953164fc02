"""Embeddings in OpenAI's format."""

from msgspec import Raw

from turntrace.model.calls import Request
from turntrace.model.messages import Prompt
from turntrace.wire.decoding import ABSENT, Count, Word
from turntrace.wire.normalize import read_texts
from turntrace.wire.requests import CommonBody
from turntrace.wire.tasks import embed
from turntrace.wire.tasks.results import Result


class Body(CommonBody):
    input: Raw = ABSENT
    prompt: Raw = ABSENT  # Ollama's older route
    dimensions: Count = None
    encoding_format: Word = None


def read_request(path: str, body: Body) -> Request | None:
    if not ((body.input or body.prompt) and body.model_at(path)):
        return None
    return Request(
        operation="embeddings",
        parameters={"encoding_formats": [body.encoding_format]} if body.encoding_format else {},
        prompt=Prompt(history=[body.input or body.prompt], read_entry=read_texts),
    )


class Reader(embed.Reader):
    def read_result(self, result: Result) -> bool:
        return True  # Some local servers give no usage.
