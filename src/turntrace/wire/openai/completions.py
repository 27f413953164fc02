"""The older Completions, which local servers still offer. Its replies are read as chat replies are."""

from msgspec import Raw

from turntrace.model.calls import Request
from turntrace.model.messages import Prompt
from turntrace.wire.decoding import ABSENT
from turntrace.wire.normalize import read_rendered
from turntrace.wire.openai.chat import Reader
from turntrace.wire.openai.options import Options

__all__ = ["Body", "Reader", "read_request"]


class Body(Options):
    prompt: Raw = ABSENT
    variables: Raw = ABSENT  # For a chat prompt that Portkey stores, with its model.


def read_request(path: str, body: Body) -> Request | None:
    if body.variables and "/prompts/" in path:
        return Request(recognised=True)
    if not (body.prompt and body.model_at(path)):
        return None
    prompt = Prompt(history=[body.prompt], read_entry=read_rendered)
    return Request(operation="text_completion", asks_for_usage=body.asks_for_usage(), prompt=prompt)
