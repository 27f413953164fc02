"""The older Completions, which local servers still offer. Its replies are read as chat replies are."""

from msgspec import Raw

from turntrace.model.calls import Request
from turntrace.model.messages import Prompt
from turntrace.wire.decoding import ABSENT, Decoder
from turntrace.wire.normalize import read_rendered
from turntrace.wire.openai.chat import Reader
from turntrace.wire.openai.options import Options

__all__ = ["Reader", "read_request"]


class _Request(Options):
    prompt: Raw = ABSENT
    variables: Raw = ABSENT  # For a chat prompt that Portkey stores, with its model.


_read_request = Decoder(_Request)


def read_request(path: str, data: bytes) -> Request | None:
    body = _read_request(data)
    if body is not None and body.variables and "/prompts/" in path:
        return Request(model=body.model, stream=bool(body.stream), recognised=True)
    if body is None or not body.prompt or not body.model_at(path):
        return None
    return Request(
        user=body.end_user(),
        model=body.model_at(path),
        operation="text_completion",
        stream=bool(body.stream),
        parameters=body.parameters(),
        stop_sequences=body.stop_sequences(),
        asks_for_usage=body.asks_for_usage(),
        prompt=Prompt(history=[body.prompt], read_entry=read_rendered),
    )
