"""OpenAI Realtime through openai and the Agents SDK, and Gemini Live's frames."""

import asyncio
import gc
import json
import random

import openai
import pytest
from agents import function_tool
from agents.realtime import RealtimeAgent, RealtimeRunner
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

import turntrace
from tests.support import voice
from tests.support.records import tree
from tests.support.voice import AUDIO, HEARD, SAID, response, scripted, session_created, speech, transcript
from tests.transports.checks import generations, outcome, tokens
from turntrace.records import Span

APPEND, CREATE = "input_audio_buffer.append", "response.create"
TOOL_TURN = [
    (APPEND, speech("a") + response("r1", tool="weather")),
    (CREATE, response("r2") + transcript("a")),
]


def realtime(port):
    client = openai.OpenAI(api_key="key", websocket_base_url=f"ws://127.0.0.1:{port}/v1")
    return client.realtime.connect(model="gpt-realtime")


def until(connection, ending):
    return next(event for event in connection if event.type.endswith(ending))


def tool_turn(connection):
    tools = [{"type": "function", "name": "weather"}]
    connection.session.update(session={"type": "realtime", "instructions": "Be brief.", "tools": tools})
    connection.input_audio_buffer.append(audio=AUDIO)
    until(connection, "response.done")
    connection.conversation.item.create(
        item={"type": "function_call_output", "call_id": "call_r1", "output": "22 C"}
    )
    connection.response.create()
    until(connection, "transcription.completed")


def runs(spans):
    return [span for span in spans if span.name.startswith("invoke_agent")]


def shape(spans):
    return [
        line.split("invoke_agent")[0] + "turn" if "invoke_agent" in line else line for line in tree(spans)
    ]


def test_each_spoken_turn_is_a_trace_with_its_tools_tokens_and_cost(captured):
    script = [*TOOL_TURN, (APPEND, speech("b") + transcript("b", "Thanks") + response("r3"))]
    with scripted([session_created()], script) as port, realtime(port) as connection:
        tool_turn(connection)
        connection.input_audio_buffer.append(audio=AUDIO)
        until(connection, "response.done")
        first, second = runs(captured.spans)  # While the connection is still open.
    assert first.trace_id != second.trace_id
    assert [run.attributes["turntrace.prompt_number"] for run in (first, second)] == [1, 2]
    assert {span.attributes["session.id"] for span in captured.spans} == {"sess_1"}
    assert sorted(shape(captured.spans)) == sorted(
        ["turn", "  transcription gpt-4o-transcribe", "  chat gpt-realtime"] * 2
        + ["  chat gpt-realtime", "    execute_tool weather"]
    )
    calls = {span.attributes.get("gen_ai.response.id"): span for span in generations(captured.spans)}
    spoken = calls["r2"].attributes
    assert tokens(calls["r2"]) == (700, 300, 0, 300)
    assert (spoken["gen_ai.usage.audio.input_tokens"], spoken["gen_ai.usage.audio.output_tokens"]) == (
        600,
        200,
    )
    listed = 300 * 4 + 400 * 32 + 100 * 0.4 + 200 * 0.4 + 100 * 16 + 200 * 64
    assert json.loads(spoken["langfuse.observation.cost_details"])["total"] == pytest.approx(listed / 1e6)
    assert spoken["turntrace.time_to_first_token"] == spoken["turntrace.time_to_first_audio"]
    assert first.attributes["turntrace.time_to_first_audio"] > spoken["turntrace.time_to_first_audio"]
    assert "turntrace.time_to_first_audio" not in calls["r1"].attributes
    assert tokens(calls[None]) == (20, 0, 0, 8)


@pytest.mark.parametrize(
    ("kinds", "shown"),
    [
        ("", ()),
        ("inputs", (HEARD,)),
        ("outputs", (SAID,)),
        ("system_prompt", ("Be brief.",)),
        ("inputs,outputs,tool_io", (HEARD, SAID, "22 C")),
    ],
)
def test_each_text_leaves_only_as_its_own_kind(launch, otlp, kinds, shown):
    program = """
import sys, openai
client = openai.OpenAI(api_key="key", websocket_base_url=f"ws://127.0.0.1:{sys.argv[1]}/v1")
with client.realtime.connect(model="gpt-realtime") as connection:
    connection.session.update(session={"type": "realtime", "instructions": "Be brief."})
    connection.input_audio_buffer.append(audio="AAAA")
    next(event for event in connection if event.type == "response.done")
    result = {"type": "function_call_output", "call_id": "call_r1", "output": "22 C"}
    connection.conversation.item.create(item=result)
    connection.response.create()
    next(event for event in connection if event.type.endswith("transcription.completed"))
"""
    env = {f"TURNTRACE_CAPTURE_{kind.upper()}": "true" for kind in kinds.split(",") if kind}
    with scripted([session_created()], TOOL_TURN) as port:
        launch(program, otlp, args=[str(port)], env=env)
    sent = repr([span.attributes for span in otlp.spans])
    assert tuple(text for text in (HEARD, SAID, "Be brief.", "22 C", AUDIO[:40]) if text in sent) == shown


def test_an_interruption_cancels_the_turn_and_keeps_what_was_billed(captured):
    cut = response("r1", status="cancelled", details={"type": "cancelled", "reason": "turn_detected"})
    with (
        scripted([session_created(None)], [(APPEND, speech("a") + cut)]) as port,
        realtime(port) as connection,
    ):
        connection.input_audio_buffer.append(audio=AUDIO)
        until(connection, "response.done")
    assert [(outcome(span), span.attributes["turntrace.interrupted"]) for span in captured.spans] == [
        ("cancelled", True)
    ] * 2
    (call,) = generations(captured.spans)
    assert tokens(call) == (700, 300, 0, 300) and "turntrace.usage.partial" not in call.attributes


@pytest.mark.parametrize(
    ("events", "error_type"),
    [
        (
            response("r1", status="failed", details={"error": {"code": "overloaded"}}, usage=None),
            "overloaded",
        ),
        (response("r1")[:2], "ConnectionClosedOK"),
    ],
)
def test_a_failed_or_lost_response_fails_its_turn(captured, events, error_type):
    with scripted([], [(CREATE, [*events, "hang up"])]) as port, realtime(port) as connection:
        connection.response.create()
        with pytest.raises(ConnectionClosed):
            while True:
                connection.recv_bytes()
    assert [span.attributes["error.type"] for span in captured.spans] == [error_type] * 2


def test_a_long_session_keeps_nothing_of_its_finished_turns(captured):
    def records():
        turntrace.flush()
        gc.collect()
        return sum(isinstance(each, Span) for each in gc.get_objects())

    script = [(APPEND, speech(f"i{n}") + transcript(f"i{n}") + response(f"r{n}")) for n in range(40)]
    counts = []
    with scripted([session_created()], script) as port, realtime(port) as connection:
        for number in range(40):
            connection.input_audio_buffer.append(audio=AUDIO)
            until(connection, "response.done")
            counts += [records()] if number in (9, 39) else []
    assert counts[1] <= counts[0] and len(runs(captured.spans)) == 40


def test_the_agents_sdk_names_the_turn_and_its_tools_are_real_spans(captured):
    @function_tool
    def weather(city: str) -> str:
        with turntrace.step("lookup"):
            raise LookupError(city)

    async def talk(port):
        runner = RealtimeRunner(
            RealtimeAgent(name="Forecaster", tools=[weather]), config={"tracing_disabled": True}
        )
        config = {"api_key": "key", "url": f"ws://127.0.0.1:{port}/v1/realtime?model=gpt-realtime"}
        async with await runner.run(model_config=config) as session:
            await session.send_audio(b"\0" * 4800)
            async for event in session:
                if (
                    event.type == "raw_model_event"
                    and event.data.type == "input_audio_transcription_completed"
                ):
                    return

    with scripted([session_created()], TOOL_TURN) as port, turntrace.context(user_id="ada"):
        asyncio.run(talk(port))
    (turn,) = runs(captured.spans)
    (tool,) = [span for span in captured.spans if span.name == "execute_tool weather"]
    assert (turn.name, outcome(turn), tool.attributes["error.type"]) == (
        "invoke_agent Forecaster",
        "ok",
        "LookupError",
    )
    assert "      lookup" in tree(captured.spans)
    assert {(span.trace_id, span.attributes["user.id"]) for span in captured.spans} == {
        (turn.trace_id, "ada")
    }


def live(events, path="/ws/google.ai.generativelanguage.v1beta.GenerativeService.BidiGenerateContent"):
    with scripted([], [("setup", events)]) as port, connect(f"ws://127.0.0.1:{port}{path}") as connection:
        connection.send(json.dumps({"setup": {"model": "models/gemini-live-2.5-flash-preview"}}))
        for _ in events:
            connection.recv()


USAGE, DONE = {"usageMetadata": voice.LIVE_USAGE}, voice.content(turnComplete=True)


@pytest.mark.parametrize(
    "ending", [[USAGE | DONE], [USAGE, DONE], [DONE, USAGE], [USAGE, USAGE | DONE, USAGE]]
)
def test_lives_usage_is_counted_once_wherever_it_comes(captured, ending):
    live((voice.LIVE_HEARD + voice.LIVE_SPEECH + ending) * 2, path="/gateway")
    assert [(outcome(span), tokens(span)) for span in generations(captured.spans)] == [
        ("ok", (1000, 0, 0, 200))
    ] * 2
    assert len({span.trace_id for span in captured.spans}) == 2


@pytest.mark.parametrize("seed", range(6))
def test_events_in_any_order_leave_no_span_open_or_orphaned(captured, seed):
    shuffle = random.Random(seed).choices
    cut = [
        voice.content(interrupted=True),
        {"toolCallCancellation": {"ids": ["call_1"]}},
        [],
        {"serverContent": 3},
    ]
    live(
        shuffle(
            voice.LIVE_HEARD + voice.LIVE_CALL + voice.LIVE_SPEECH + voice.LIVE_END + cut + [USAGE, DONE],
            k=80,
        )
    )
    events = shuffle(
        speech("a") + speech("b") + transcript("a") + response("r1", "weather") + response("r2"), k=80
    )
    with scripted([session_created()], [(CREATE, events)]) as port, realtime(port) as connection:
        connection.response.create()
        for _ in range(81):
            connection.recv_bytes()
    ids = {span.span_id for span in captured.spans}
    assert ids and all(not span.parent_id or span.parent_id in ids for span in captured.spans)
