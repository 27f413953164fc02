"""Records a realtime voice session: a run for each turn, with a generation for each response."""

from collections import deque
from collections.abc import Callable
from typing import TypeVar

from msgspec import Struct, field
from msgspec.structs import replace

from turntrace.model import keys
from turntrace.model.calls import Reply, Request, RequestedTool, Usage, possible_usage
from turntrace.model.exchange import Exchange
from turntrace.model.messages import Media, Message, Prompt, Text, ToolCall, ToolResult, text_in
from turntrace.model.origin import AS_LABELLED
from turntrace.privacy import snapshot
from turntrace.recording import origin, units
from turntrace.recording.activation import exported_span
from turntrace.recording.ending import abandon, end
from turntrace.recording.logs import log_event
from turntrace.recording.spans import capturing, start
from turntrace.recording.voice_agents import voice_agent
from turntrace.records import Generation, Identity, Run, Tool, Trace, ids
from turntrace.util.clock import now_ns

Value = TypeVar("Value")

MAX_NEW_MESSAGES = 200  # Kept for one response. The oldest are left out.
MAX_OPEN = 64  # Responses that have not ended, and tool calls that have no result.
MAX_AWAITED_TRANSCRIPTS = 4


class _Turn(Struct, eq=False):
    """What the user said, and the work on it. It has a run only once a model has been called."""

    labels: Identity | None = None
    start_ns: int = 0
    run: Run | None = None
    said: list[str] = []
    speech: Message | None = None
    awaits_transcript: bool = False
    has_audio: bool = False
    is_over: bool = False
    end_ns: int = 0


class _Response(Struct):
    generation: Generation
    turn: _Turn
    is_timed: bool  # Whether we know when it was asked for.
    is_aside: bool
    calls: dict[str, ToolCall] = field(default_factory=dict)
    first_output_ns: int = 0
    first_audio_ns: int = 0


class _Call(Struct):
    call: ToolCall
    response: _Response
    start_ns: int
    is_claimed: bool = False  # An SDK's adapter records it.


class VoiceSession:
    """A `Listener` for one connection. It holds no audio, and nothing of a turn that has ended."""

    def __init__(self, api: str, address: Callable[[], Exchange]) -> None:
        self._api, self._address = api, address
        self._labels, self._agent = units.labels_here(), voice_agent()
        if self._agent is not None:
            self._agent.claim = self._claim
        self._session_id = f"{ids.getrandbits(128):032x}"
        self._turn = _Turn(is_over=True)  # The one that the model answered last.
        self._next: _Turn | None = None  # Input that it has yet to answer.
        self._spoken: dict[str, _Turn] = {}  # Those whose transcript may still come.
        self._messages: deque[Message] = deque(maxlen=MAX_NEW_MESSAGES)
        self._responses: dict[str, _Response] = {}
        self._calls: dict[str, _Call] = {}

    def add_message(self, message: Message) -> None:
        is_kept = capturing()
        if is_kept:
            self._messages.append(message)
        if message.role == "user":
            turn, text = self._next_turn(), text_in(message.parts)
            is_typed = self._agent and self._agent.is_typed
            if is_kept and text and len(turn.said) < MAX_NEW_MESSAGES and (not is_typed or is_typed(text)):
                turn.said.append(text)
        elif message.role == "assistant" and self._next is not None:
            self._next.said.clear()  # That was history.

    def add_speech(self, key: str, transcript: str | None) -> None:
        if self._next is not None and self._next.speech is not None:
            self._close_turn(self._next)  # Nobody answered it, as in a session that only transcribes.
            self._next = None
        turn = self._next_turn()
        turn.speech, turn.awaits_transcript = Message("user", [Media("audio")]), transcript is None
        self._messages.append(turn.speech)
        self._hear(turn, transcript)
        if transcript is None:
            if replaced := _make_room(self._spoken, key, MAX_AWAITED_TRANSCRIPTS):
                self._stop_awaiting(replaced)
            self._spoken[key] = turn

    def transcribed(self, key: str, request: Request, reply: Reply) -> None:
        turn = self._spoken.pop(key, None) or self._next or self._turn
        self._hear(turn, text_in(reply.choices[0].parts))
        request.prompt = Prompt.of([Message("user", [Media("audio")])])
        generation = self._start_generation(turn, request, turn.start_ns or now_ns())
        generation.end_ns = turn.end_ns = now_ns()
        _end_generation(generation, reply)
        self._stop_awaiting(turn)

    def add_transcript(self, text: str) -> None:
        if text:
            turn = self._turn
            self._hear(turn, (turn.said.pop() if turn.said and turn.speech else "") + text)

    def begin(self, key: str, request: Request, asked_ns: int, is_aside: bool = False) -> None:
        if replaced := _make_room(self._responses, key, MAX_OPEN):
            abandon(replaced.generation)
            if replaced.turn is not self._turn and replaced.turn is not self._next:
                self._close_turn(replaced.turn)
        if is_aside:
            turn = self._next or (_Turn() if self._turn.is_over else self._turn)
        else:
            if self._next is not None or self._turn.is_over:
                self._close_turn(self._turn)
                self._turn, self._next = self._next or _Turn(), None
            turn = self._turn
            if request.prompt is not None and capturing():
                # The provider keeps the history, so a call shows only what is new since the one before.
                request.prompt = replace(request.prompt, history=Prompt.of(self._messages).history)
            self._messages.clear()
        generation = self._start_generation(turn, request, asked_ns or now_ns())
        self._responses[key] = _Response(generation, turn, bool(asked_ns), is_aside)

    def note_output(self, key: str, is_audio: bool) -> None:
        if (response := self._responses.get(key)) is not None:
            now = response.generation.exchange.last_read_ns = now_ns()
            response.first_output_ns = response.first_output_ns or now
            if is_audio and not response.first_audio_ns:
                response.first_audio_ns = now
                _note_first_audio(response)

    def add_call(self, key: str, call: ToolCall) -> None:
        response, name = self._responses.get(key), call.id or call.name
        if response is not None and name not in response.calls:
            _make_room(self._calls, name, MAX_OPEN)
            response.calls[name], self._calls[name] = call, _Call(call, response, now_ns())

    def add_result(self, result: ToolResult) -> None:
        if capturing():
            self._messages.append(Message("tool", [result]))
        if tool := self._inferred_tool(result.id or ""):
            tool.output, tool.outcome = result.result, "unknown"
            if result.is_error:
                tool.fail("tool_error")
            end(tool)

    def cancel_call(self, call_id: str) -> None:
        if tool := self._inferred_tool(call_id):
            tool.outcome = "cancelled"
            end(tool)

    def finish(self, key: str, reply: Reply, interrupted: bool, end_ns: int = 0) -> None:
        if (response := self._responses.pop(key, None)) is None:
            return
        generation, turn, calls = response.generation, response.turn, response.calls.values()
        if response.is_timed:
            reply.first_chunk_ns = response.first_output_ns
            reply.first_content_ns = response.first_audio_ns or response.first_output_ns
        if response.first_audio_ns and generation.request is not None:
            generation.request.output_type = "speech"
        reply.tool_calls = [RequestedTool(call.name, call.id) for call in calls]
        reply.choices[0].parts += calls
        reply.choices[0].finish_reason = next(iter(reply.finish_reasons), None)
        generation.end_ns = end_ns or now_ns()
        turn.end_ns = max(turn.end_ns, generation.end_ns)
        if interrupted or not reply.complete:
            generation.outcome = "cancelled"
        if interrupted:
            generation.note(keys.INTERRUPTED, True)
        if (run := turn.run) is not None and not run.ended and not response.is_aside:
            run.output = text_in(reply.choices[0].parts) or run.output
            run.outcome = "error" if reply.error_type else generation.outcome
            run.error_type = reply.error_type
            if interrupted:
                run.note(keys.INTERRUPTED, True)
        _end_generation(generation, reply)
        if response.is_aside and turn in (self._turn, self._next) and not turn.is_over:
            return
        if turn.is_over or response.is_aside or interrupted or reply.error_type or not calls:
            self._close_turn(turn)

    def cut_playback(self, heard_ms: int | None) -> None:
        if (run := self._turn.run) is not None:
            log_event("interruption", None if heard_ms is None else {"heard_ms": heard_ms}, span=run)

    def close(self, error: BaseException | None = None) -> None:
        """End all that is open, as the connection has closed or, with `error`, been lost."""
        turns = [self._turn, *filter(None, [self._next]), *self._spoken.values()]
        while self._responses:
            response = self._responses.popitem()[1]
            generation, turn = response.generation, response.turn
            abandon(generation, error)
            if turn.run is not None and not turn.run.ended:
                turn.run.outcome, turn.run.error_type = generation.outcome, generation.error_type
            turn.end_ns = max(turn.end_ns, generation.end_ns)
            turns.append(turn)
        for turn in turns:
            turn.awaits_transcript = False
            self._close_turn(turn)
        self._next, self._spoken, self._calls = None, {}, {}
        self._messages.clear()

    def _next_turn(self) -> _Turn:
        turn = self._next = self._next or _Turn()
        turn.start_ns = now_ns()
        if labels := units.labels_here():
            turn.labels = labels.over(turn.labels)
        return turn

    def _hear(self, turn: _Turn, transcript: str | None) -> None:
        if transcript and capturing():
            turn.said.append(transcript)
            if turn.speech is not None:
                turn.speech.parts = [Media("audio"), Text(transcript)]

    def _stop_awaiting(self, turn: _Turn) -> None:
        turn.awaits_transcript = False
        if turn.is_over:
            self._close_turn(turn)

    def _start_generation(self, turn: _Turn, request: Request, start_ns: int) -> Generation:
        name = self._agent and self._agent.name()
        run = turn.run = turn.run or self._start_run(turn, name or "", start_ns)
        if not run.ended:
            run.active_agent = name or None
            _set_input(run, turn)
        # The connection is the session, unless the app has one of its own.
        request.conversation = None if run.settings.session_id else request.conversation or self._session_id
        return start(
            Generation(api=self._api, request=request, exchange=self._address(), start_ns=start_ns), run
        )

    def _start_run(self, turn: _Turn, name: str, start_ns: int) -> Run:
        run = Run(name=name, origin=AS_LABELLED, start_ns=min(turn.start_ns or start_ns, start_ns))
        for labels in filter(None, (self._labels, units.labels_here(), turn.labels)):
            run.context = labels.over(run.context)
        if self._agent is None:
            run.note(keys.INFERRED, True)
        else:
            run.mixed_roles = self._agent.is_typed is not None
        unit = units.unit_here()
        if exported_span() is not None or (unit is not None and unit.title):
            start(run)
        else:
            start(run, None, _own_trace())
        run.name = name or run.settings.agent_name or run.settings.service_name
        return run

    def _close_turn(self, turn: _Turn) -> None:
        """Take no more responses for `turn`, and end its run once nothing more is to come."""
        turn.is_over = True
        is_busy = turn.awaits_transcript or any(each.turn is turn for each in self._responses.values())
        if (run := turn.run) is not None and not (run.ended or is_busy):
            _set_input(run, turn)
            run.end_ns = turn.end_ns
            end(run)

    def _claim(self, tool: Tool) -> Generation | None:
        # An SDK makes up an id for a call that came with none.
        if (call := self._calls.get(tool.call_id or "") or self._calls.get(tool.name)) is None:
            return None
        call.is_claimed = True
        return call.response.generation

    def _inferred_tool(self, call_id: str) -> Tool | None:
        if (asked := self._calls.pop(call_id, None)) is None:
            return None
        call, response = asked.call, asked.response
        response.turn.end_ns = now_ns()
        if asked.is_claimed:
            return None
        tool = Tool(
            name=call.name, call_id=call.id, input=call.arguments, declared=False, start_ns=asked.start_ns
        )
        tool.note(keys.INFERRED, True)
        return start(tool, response.generation)


def _make_room(table: dict[str, Value], key: str, limit: int) -> Value | None:
    """Remove and return the entry that must go for `key` to be added: its own, or the oldest."""
    return table.pop(key if key in table or len(table) < limit else next(iter(table)), None)


def _own_trace() -> Trace:
    """Return a new trace. The app's span is a link and no parent, as it holds the whole session."""
    around = origin.new_trace()
    link = (around.id, around.parent_id) if around.parent_id else None
    return Trace(id=ids.getrandbits(128), inherited=around.inherited, under_tool=around.under_tool, link=link)


def _set_input(run: Run, turn: _Turn) -> None:
    if turn.said and run.settings.captured:
        run.input = "\n".join(turn.said)
        run.input = snapshot.of_input(run)


def _note_first_audio(response: _Response) -> None:
    turn, generation = response.turn, response.generation
    if response.is_timed:
        generation.note(keys.TIME_TO_FIRST_AUDIO, (response.first_audio_ns - generation.start_ns) / 1e9)
        if turn.run is not None and not (turn.has_audio or turn.run.ended):
            turn.run.note(keys.TIME_TO_FIRST_AUDIO, (response.first_audio_ns - turn.run.start_ns) / 1e9)
    turn.has_audio = True


def _end_generation(generation: Generation, reply: Reply) -> None:
    if generation.ended:
        return
    if reply.usage != Usage():  # A response that is cancelled at once bills nothing.
        reply.usage = possible_usage(reply.usage)
    if reply.usage is None and not reply.error_type:
        generation.note(keys.USAGE_MISSING, "not_reported" if reply.complete else "stopped_early")
    if not generation.settings.captured:
        reply.choices = []
    generation.reply = reply
    end(generation)
