"""Typed questions about an input: OpenAI's Decisions, and TypeSafe's System One."""

from msgspec import Raw

from turntrace.model.calls import Request
from turntrace.model.messages import Message, Prompt, Text
from turntrace.wire.decoding import ABSENT, Decoder, as_raw
from turntrace.wire.normalize import read_texts
from turntrace.wire.openai.items import read_entry
from turntrace.wire.requests import CommonBody
from turntrace.wire.tasks.results import Result, ResultReader


class Body(CommonBody):
    input: list[Raw] | str | None = None
    state: Raw = ABSENT  # TypeSafe's, which is any JSON.
    questions: Raw = ABSENT


def read_request(path: str, body: Body) -> Request | None:
    if not (body.model_at(path) and body.questions):
        return None
    prompt = Prompt(system=body.questions, read_system=_read_questions)
    if isinstance(body.input, list):
        prompt.history, prompt.read_entry = body.input, read_entry
    else:
        prompt.history, prompt.read_entry = [as_raw(body.input or _json_text(body.state))], read_texts
    return Request(operation="decision", prompt=prompt)


def _read_questions(raw: bytes) -> list[Message]:
    return [Message("system", [Text(_json_text(raw))])]


def _json_text(raw: bytes) -> str:
    return bytes(raw).decode(errors="replace")


class _Decision(Result):
    answers: Raw = ABSENT


class Reader(ResultReader[_Decision]):
    decode = Decoder(_Decision)

    def read_result(self, result: _Decision) -> bool:
        if self.content:
            self.parts.append(Text(_json_text(result.answers)))
        return bool(result.answers)
