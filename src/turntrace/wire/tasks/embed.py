"""Embeddings in Cohere's and DashScope's own formats, and Voyage's multimodal and contextual ones."""

from msgspec import Raw

from turntrace.model.calls import Request
from turntrace.model.messages import Prompt
from turntrace.wire.decoding import ABSENT, Decoder
from turntrace.wire.normalize import read_texts
from turntrace.wire.requests import CommonBody
from turntrace.wire.tasks.results import Result, ResultReader


class Body(CommonBody):
    texts: Raw = ABSENT
    images: Raw = ABSENT
    inputs: Raw = ABSENT
    contents: Raw = ABSENT
    input: "Body | None" = None  # DashScope


def read_request(path: str, body: Body) -> Request | None:
    given = body.input or body
    if not (given.texts or (body.model and (given.images or given.inputs or given.contents))):
        return None
    prompt = Prompt(history=[given.texts] if given.texts else [], read_entry=read_texts)
    return Request(operation="embeddings", prompt=prompt)


class Reader(ResultReader[Result]):
    decode = Decoder(Result)
    has_output_tokens = False

    def read_result(self, result: Result) -> bool:
        return False  # Other services have an `/embed` too, so only usage shows that it is this format.
