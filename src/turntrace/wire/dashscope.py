"""DashScope's text and multimodal generation. Its events are read as those of Chat Completions."""

from collections.abc import Iterable

from msgspec import Raw

from turntrace.model.calls import Request
from turntrace.model.messages import Prompt
from turntrace.wire.decoding import ABSENT, Decoder, Shape, Translator, Word, present
from turntrace.wire.errors import Problem
from turntrace.wire.normalize import read_texts
from turntrace.wire.openai import chat
from turntrace.wire.openai.content import read_tools
from turntrace.wire.openai.options import Options, forced_by
from turntrace.wire.openai.turns import Turn, read_entry
from turntrace.wire.reader import marks_of
from turntrace.wire.tasks.results import Measures, note_other_measures


class _Input(Shape):
    messages: list[Raw] | None = None
    prompt: Raw = ABSENT
    text: Raw = ABSENT  # To be spoken


class _Parameters(Options):
    tools: Raw = ABSENT
    incremental_output: bool | None = None


class _Request(Shape):
    model: str | None = None
    input: _Input | None = None
    parameters: _Parameters | None = None


_read_request = Decoder(_Request)


def read_request(path: str, data: bytes) -> Request | None:
    body = _read_request(data)
    if body is None or not (body.model and body.input):
        return None
    given, options = body.input, body.parameters or _Parameters()
    prompt = Prompt(history=given.messages or (), read_entry=read_entry, tools=present(options.tools))
    prompt.read_tools = read_tools
    if not given.messages:
        prompt.history, prompt.read_entry = [given.prompt or given.text], read_texts
    return Request(
        model=body.model,
        operation="speech" if given.text else "chat",
        parameters=options.parameters(),
        output_type=options.output_type(),
        stop_sequences=options.stop_sequences(),
        forced_tool=forced_by(options.tool_choice),
        repeats_text=not options.incremental_output,
        prompt=prompt,
    )


class _Output(Shape):
    choices: list[chat.Choice] | None = None
    text: str | None = None
    finish_reason: Word = None


class _Event(Shape):
    request_id: str | None = None
    output: _Output | None = None
    usage: Measures | None = None
    code: Word = None
    message: str | None = None


def _as_completion(event: _Event) -> chat.Completion:
    choices = []
    if output := event.output:
        plain = chat.Choice(message=Turn(content=output.text), finish_reason=output.finish_reason)
        for index, choice in enumerate(output.choices or [plain]):
            reason = None if choice.finish_reason == "null" else choice.finish_reason
            choices.append(chat.Choice(choice.index or index, choice.message, finish_reason=reason))
    problem = Problem(code=event.code, message=event.message) if event.code else None
    return chat.Completion(id=event.request_id, choices=choices, usage=event.usage, error=problem)


class Reader(chat.Reader):
    decode = Translator(_Event, _as_completion)
    marks = marks_of(rb'_reason":"(?!null)', rb'_calls":\[', rb'"code":"\w')
    running_total = b'"usage"'

    def read_events(self, events: Iterable[chat.Completion]) -> None:
        for event in events:
            for choice in event.choices or ():
                if self.request.repeats_text:
                    choice.message, choice.delta = choice.delta, None
            super().read_events([event])

    def conclude(self) -> None:
        super().conclude()
        if isinstance(self._whole.usage, Measures):
            note_other_measures(self.reply, self._whole.usage)
