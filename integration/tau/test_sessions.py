"""Tau's coding sessions, its bare harness and its command, against the scripted model."""

import asyncio
import threading

import pytest
from tau_agent import AgentHarness, AgentHarnessConfig, AssistantMessage
from tau_agent.provider_events import AssistantDoneEvent
from tau_agent.session import JsonlSessionStorage
from tau_ai import FakeProvider, OpenAICompatibleConfig, OpenAICompatibleProvider
from tau_coding import CodingSession, CodingSessionConfig

import turntrace
from integration.pi.story import OVERFLOW, RICH, bash
from integration.pi.trees import events, handed_out, tokens, tree
from integration.tau.conftest import OFFLINE
from tests.support import Reply, ToolCall, Usage

CHAT = "  chat m1"
LONG = Reply(["word " * 27000])  # More than compaction keeps.
SUMMARY = Reply("The story so far.", usage=Usage(input=11, output=3))


class Tau:
    def __init__(self, folder, model, otlp):
        self.folder, self.model, self.otlp = folder, model, otlp

    def provider(self):
        config = OpenAICompatibleConfig(
            api_key="unused", base_url=f"{self.model.url}/v1", max_retry_delay_seconds=0
        )
        return OpenAICompatibleProvider(config)

    async def session(self, name="first", **options):
        storage = JsonlSessionStorage(self.folder / f"{name}.jsonl")
        return await CodingSession.load(
            CodingSessionConfig(self.provider(), "m1", storage, self.folder, session_id=name, **options)
        )

    def play(self, scene, *script, **options):
        """The roots that `scene` leaves, whose tokens must be the server's."""
        self.model.script = list(script)

        async def main():
            session = await self.session(**options)
            await (ask(session, scene) if isinstance(scene, str) else scene(session))
            await session.aclose()

        asyncio.run(main())
        turntrace.flush()
        assert not self.model.script
        assert tokens(*self.otlp.roots) == handed_out(self.model.requests)
        return self.otlp.roots


@pytest.fixture
def tau(tmp_path, model, otlp, send_to):
    send_to(otlp)
    turntrace.instrument(privacy="full-debug")
    return Tau(tmp_path, model, otlp)


async def ask(session, text, **options):
    return [event async for event in session.prompt(text, **options)]


async def until(session, text, kind):
    stream = session.prompt(text)
    while (await anext(stream)).type != kind:
        pass
    return stream


def test_tools_a_failed_one_and_the_facts_of_a_call(tau):
    [run] = tau.play(
        "Go",
        bash("echo one", "echo two"),
        Reply(tool_calls=[ToolCall("missing")]),
        Reply("All done.", usage=RICH),
    )
    assert tree(run) == ["run", CHAT, "    bash", "    bash", CHAT, "    missing error", CHAT]
    last = run.children[-1]
    assert last["gen_ai.response.id"] == tau.model.requests[-1].id
    assert last["turntrace.stream.events.text_delta"] == 2
    assert last["turntrace.stream.events.text_end"] == 1
    assert last["gen_ai.usage.cache_read.input_tokens"] == 40
    assert {span["session.id"] for span in run.walk()} == {"first"}
    assert "Go" in run["gen_ai.input.messages"] and "All done." in run["gen_ai.output.messages"]
    assert "two" in run.children[0].children[1]["gen_ai.tool.call.result"]


@pytest.mark.parametrize(("behaviour", "name"), [("steer", "steering"), ("follow_up", "follow_up")])
def test_queued_input_stays_in_the_prompt(tau, behaviour, name):
    async def scene(session):
        stream = await until(session, "Begin", "message_update")
        await ask(session, "And this", streaming_behavior=behaviour)
        [event async for event in stream]

    [run] = tau.play(scene, "First.", "Second.")
    assert tree(run) == ["run", CHAT, CHAT]
    assert [(event.name, event.attributes["input"]) for event in run.events] == [(name, "And this")]


def test_a_retry_is_an_event_on_one_call(tau):
    [run] = tau.play("Go", Reply("Busy", status=503), "Recovered.")
    assert tree(run) == ["run", CHAT]
    assert events(run.children[0]) == ["retry"]


def test_a_refusal_fails_the_prompt(tau):
    [run] = tau.play("Go", Reply("No such key", status=401))
    assert tree(run) == ["run error", "  chat m1 error"]


async def two_prompts(session):
    await ask(session, "One")
    await ask(session, "Two")


def test_overflow_compaction(tau):
    _, run = tau.play(two_prompts, LONG, OVERFLOW, SUMMARY, "It fits.")
    assert tree(run) == ["run", "  chat m1 error", "  chat m1 compaction", CHAT]
    assert events(run) == ["compaction_start", "compaction_end", "retry", "retry_end"]


def test_threshold_compaction(tau):
    _, run = tau.play(
        two_prompts,
        LONG,
        Reply(LONG.text, usage=Usage(input=60000)),
        SUMMARY,
        auto_compact_token_threshold=50000,
    )
    assert tree(run) == ["run", CHAT, "  chat m1 compaction"]
    assert events(run) == ["compaction_start", "compaction_end"]


def test_idle_summaries_are_traces_in_the_session(tau):
    async def scene(session):
        await two_prompts(session)
        await session.compact()
        answers = [each.id for each in await session.session_entries() if getattr(each, "message", None)][
            1::2
        ]
        await session.branch_to_entry(answers[1])
        await session.branch_to_entry(answers[0], summarize=True)

    roots = tau.play(scene, LONG, LONG, SUMMARY, SUMMARY)
    assert tree(*roots[2:]) == ["chat m1 compaction", "chat m1 branch_summary"]
    assert {root["session.id"] for root in roots} == {"first"}
    assert [log.name for log in tau.otlp.logs].count("session_branch") == 2


def test_a_model_switch(tau):
    async def scene(session):
        await ask(session, "One")
        session.set_model("m2")
        await ask(session, "Two")

    assert tree(*tau.play(scene, "A", "B")) == ["run", CHAT, "run", "  chat m2"]
    assert [log.name for log in tau.otlp.logs] == ["session_start", "model_switch", "session_shutdown"]


def test_abort(tau):
    held = threading.Event()

    async def scene(session):
        stream = await until(session, "Go", "message_update")
        session.cancel()
        held.set()
        [event async for event in stream]

    [run] = tau.play(scene, Reply("Half of it", hang=held, hang_after=1, usage=None))
    assert tree(run) == ["run cancelled", "  chat m1 cancelled"]


def test_a_resumed_session_keeps_its_numbering(tau):
    async def scene(session):
        stream = await until(session, "One", "message_update")
        await ask(session, "Queued", streaming_behavior="follow_up")
        [event async for event in stream]
        await ask(session, "Two")
        await ask(await tau.session(), "Three")
        await ask(await tau.session("other"), "Elsewhere")

    roots = tau.play(scene, Reply("A b", gap=0.01), "B", "C", "D", "E")
    places = [(root["session.id"], root["turntrace.prompt_number"]) for root in roots]
    assert places == [("first", 1), ("first", 2), ("first", 3), ("other", 1)]


def test_shutdown_in_a_prompt(tau):
    async def scene(session):
        tau.stream = await until(session, "Go", "message_update")

    [run] = tau.play(scene, Reply("Half of it", hang=True, hang_after=1, usage=None))
    assert tree(run) == ["run incomplete", "  chat m1 incomplete"]
    assert (run["turntrace.terminated_by"], events(run)) == ("shutdown", ["session_shutdown"])


def test_an_app_that_stops_reading_at_agent_end(tau):
    async def scene(session):
        await (await until(session, "Go", "agent_end")).aclose()

    assert tree(*tau.play(scene, "Done.")) == ["run", CHAT]


def test_the_telemetry_command(tau):
    said = []

    async def scene(session):
        stream = await until(session, "Go", "message_update")
        said.append(session.handle_command("/telemetry").message)
        [event async for event in stream]
        said.extend(session.handle_command(f"/telemetry {word}").message for word in ("FLUSH", "test"))

    run = tau.play(scene, "Done.")[0]
    assert said[0].splitlines()[:2] == ["session: first", f"active run: prompt 1, trace {run.trace_id}"]
    assert said[1] == "otlp: 2 spans sent"
    assert "otlp" in said[2]


def test_a_bare_harness_with_a_provider_of_its_own(tau):
    answer = AssistantMessage(content="Made up.", usage={"input": 5, "output": 2})
    provider = FakeProvider([[AssistantDoneEvent(reason="stop", message=answer)]])
    asyncio.run(ask(AgentHarness(AgentHarnessConfig(provider=provider, model="m1", system="Be brief")), "Go"))
    turntrace.flush()
    [run] = tau.otlp.roots
    assert (tree(run), tokens(run)) == (["run", CHAT], [5, 2])
    assert "Be brief" in run.children[0]["gen_ai.system_instructions"]
    assert "Go" in run["gen_ai.input.messages"] and "Made up." in run["gen_ai.output.messages"]


def test_the_tau_command_and_a_child_of_it(launch, model, otlp):
    options = ["--provider", "scripted", "--model", "m1"]
    env = OFFLINE | {"KEY": "unused"}
    setup = ["tau", *options, "--base-url", f"{model.url}/v1", "--api-key-env", "KEY", "setup"]
    launch(setup, how="command", env=env)
    replies = [
        bash(" ".join(["tau", *options, "--print", "MARK-help", "</dev/null"])),
        "MARK-child",
        "MARK-answer",
    ]
    model.script = lambda request: replies.pop(0) if request.tools else "MARK title"
    done = launch(
        ["opentelemetry-instrument", "tau", *options, "--print", "MARK-go"], otlp, how="command", env=env
    )
    assert done.stdout == "MARK-answer\n"
    [run] = otlp.roots
    child = ["      run", "        chat m1 title", "        chat m1"]
    assert tree(run) == ["run", "  chat m1 title", CHAT, "    bash", *child, CHAT]
    assert tokens(run) == handed_out(model.requests)
    inner = otlp.one("execute_tool").children[0]
    assert inner["session.id"] == run["session.id"] != inner["turntrace.pi.session_id"]
    assert b"MARK" not in otlp.raw
