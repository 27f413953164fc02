"""OpenAI's Realtime API, in its beta and its current events. Azure and xAI speak it too."""

import re
from typing import Any
from urllib.parse import parse_qs

from msgspec import Raw

from turntrace.model.calls import Reply, Request
from turntrace.model.messages import Media, Message, Part, Prompt, Text, ToolCall, ToolResult
from turntrace.model.voice import Frame, Listener
from turntrace.util.clock import now_ns
from turntrace.wire.decoding import ABSENT, Count, Shape, Word
from turntrace.wire.errors import Problem, note_problem
from turntrace.wire.normalize import role_of
from turntrace.wire.openai.content import Piece, read_tools
from turntrace.wire.openai.items import Item, provider_tool_parts, read_instructions
from turntrace.wire.openai.usage import Counts, note_usage
from turntrace.wire.provider_tools import provider_tools
from turntrace.wire.tasks.results import Measures, note_measures
from turntrace.wire.voice.frames import as_bytes, ends_of

API = "openai.realtime"

# These are never decoded. All that a delta says, but for its audio, is repeated when it is done.
_STREAMED = re.compile(
    rb'"type"\s*:\s*"([\w.]+\.delta|input_audio_buffer\.append|conversation\.item\.retrieved)"'
)
_RESPONSE_ID = re.compile(rb'"response_id"\s*:\s*"([^"]*)"')


class _Transcription(Shape):
    model: str | None = None


class _Input(Shape):
    transcription: _Transcription | None = None


class _Audio(Shape):
    input: _Input | None = None


class _Settings(Shape):
    """Those of a session, or of one response."""

    id: str | None = None
    model: str | None = None
    instructions: Raw = ABSENT
    tools: Raw = ABSENT
    audio: _Audio | None = None
    input_audio_transcription: _Transcription | None = None  # Beta

    def transcription(self) -> _Transcription | None:
        given = self.audio and self.audio.input
        return given.transcription if given else self.input_audio_transcription


class _StatusDetails(Shape):
    reason: Word = None
    error: Problem | None = None


class _Response(_Settings):
    conversation: str | None = None
    status: Word = None
    status_details: _StatusDetails | None = None
    output: list[Item] | None = None
    usage: Counts | None = None


class _Event(Shape):
    type: str = ""
    session: _Settings | None = None
    response: _Response | None = None
    response_id: str = ""
    item: Item | None = None
    item_id: str = ""
    call_id: str | None = None
    name: str | None = None
    arguments: Any = None
    transcript: str | None = None
    usage: Measures | None = None
    error: Problem | None = None
    audio_end_ms: Count = None


class Reader:
    def __init__(self, listener: Listener, query: str) -> None:
        self._listener = listener
        named = parse_qs(query)
        self._model = (named.get("model") or named.get("deployment") or [""])[0] or None
        self._served_model: str | None = None
        self._session_id: str | None = None
        self._transcription: _Transcription | None = None
        self._prompt = Prompt()
        self._asked: _Response | None = None  # What the app's `response.create` set for the next response.
        self._asked_ns = 0
        self._latest = ""

    def sent(self, frame: Frame) -> None:
        if _STREAMED.search(ends_of(frame)) or (event := _Event.from_json(as_bytes(frame))) is None:
            return
        item = event.item
        if event.type == "response.create":
            self._asked, self._asked_ns = event.response, now_ns()
        elif event.type == "conversation.item.truncate":
            self._listener.cut_playback(event.audio_end_ms)
        elif event.session is not None:
            self._configure(event.session)
        elif event.type == "conversation.item.create" and item is not None:
            if item.type == "function_call_output":
                self._listener.add_result(ToolResult(item.call_id, item.output))
            elif item.type in (None, "message"):
                self._listener.add_message(Message(role_of(item.role), _parts(item)))

    def received(self, frame: Frame) -> None:
        sample = ends_of(frame)
        if streamed := _STREAMED.search(sample):
            if streamed[1].startswith(b"response."):
                named = _RESPONSE_ID.search(sample)
                key = named[1].decode(errors="replace") if named else self._latest
                self._listener.note_output(key, is_audio=streamed[1].endswith(b"audio.delta"))
        elif (event := _Event.from_json(as_bytes(frame))) is not None:
            self._take(event)

    def close(self) -> None:
        """Do nothing: a response's usage comes with its end."""

    def _take(self, event: _Event) -> None:
        kind, key, item = event.type, event.response_id or self._latest, event.item
        if event.session is not None:
            self._configure(event.session)
            self._served_model = event.session.model or self._served_model
            self._session_id = event.session.id or self._session_id
        elif kind == "input_audio_buffer.speech_stopped":
            self._asked_ns = now_ns()
        elif kind == "input_audio_buffer.committed":
            self._asked_ns = self._asked_ns or now_ns()
            self._listener.add_speech(event.item_id, transcript=None if self._transcription else "")
        elif kind == "input_audio_buffer.speech_started":
            self._asked_ns = 0
        elif kind.endswith(("input_audio_transcription.completed", "input_audio_transcription.failed")):
            self._transcribed(event)
        elif kind == "response.created" and event.response is not None:
            self._begin(event.response)
        elif kind == "response.function_call_arguments.done" and event.name:
            self._listener.add_call(key, ToolCall(event.name, event.call_id, event.arguments))
        elif kind == "response.output_item.done" and item is not None and item.type == "function_call":
            self._listener.add_call(key, _call(item))
        elif kind == "response.done" and event.response is not None:
            self._finish(event.response)

    def _configure(self, session: _Settings) -> None:
        self._model = self._model or session.model
        self._prompt = _with_settings(self._prompt, session)
        self._transcription = session.transcription() or self._transcription

    def _begin(self, response: _Response) -> None:
        asked, self._latest = self._asked or _Response(), response.id or ""
        prompt = _with_settings(self._prompt, asked)
        request = Request(model=self._model, stream=True, conversation=self._session_id, prompt=prompt)
        self._listener.begin(self._latest, request, self._asked_ns, is_aside=asked.conversation == "none")
        self._asked, self._asked_ns = None, 0

    def _finish(self, response: _Response) -> None:
        key, details = response.id or self._latest, response.status_details or _StatusDetails()
        reply = Reply(id=response.id, model=self._served_model, complete=True)
        reply.finish_reasons = [reason] if (reason := details.reason or response.status) else []
        note_usage(reply, response.usage)
        if response.status == "failed":
            note_problem(reply, details.error or "The response failed.")
        parts: list[Part] = []
        hosted: list[Part] = []
        for item in response.output or ():
            if item.type == "function_call":
                self._listener.add_call(key, _call(item))
            elif item.is_run_by_provider():
                hosted += provider_tool_parts(item)
            else:
                parts += _parts(item)
        reply.provider_tools, reply.choices = provider_tools(hosted), [Message("assistant", hosted + parts)]
        self._listener.finish(key, reply, interrupted=response.status == "cancelled")

    def _transcribed(self, event: _Event) -> None:
        model = self._transcription and self._transcription.model
        request = Request(model=model or None, operation="transcription", conversation=self._session_id)
        # The words are the user's, and are kept as closely as any prompt.
        reply = Reply(complete=True, choices=[Message("user", [Text(event.transcript or "")])])
        note_problem(reply, event.error)
        if event.usage is not None:
            note_measures(reply, event.usage, has_output_tokens=True)
        self._listener.transcribed(event.item_id, request, reply)


def _with_settings(prompt: Prompt, given: _Settings) -> Prompt:
    """Return `prompt` with the instructions and tools that `given` sets. Copies let go of the frame."""
    system = given.instructions.copy() if len(given.instructions) else prompt.system
    tools = given.tools.copy() if len(given.tools) else prompt.tools
    return Prompt(system=system, read_system=read_instructions, tools=tools, read_tools=read_tools)


def _call(item: Item) -> ToolCall:
    return ToolCall(item.name or "", item.call_id, item.arguments)


def _parts(item: Item) -> list[Part]:
    parts: list[Part] = []
    for piece in (each for each in item.content or () if isinstance(each, Piece)):
        if text := piece.text or piece.transcript:
            parts.append(Text(text))
        elif piece.type in ("input_audio", "input_image"):
            parts.append(Media(piece.type.removeprefix("input_")))
    return parts
