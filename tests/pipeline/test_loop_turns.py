"""What a hand-written loop does between its turns, and turns that bring no tool result."""

import asyncio
import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from contextvars import Context
from hashlib import sha256

import agents
import httpx
import openai
import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import turntrace
from tests.pipeline.test_loops import CHAT, RUN, TOOLS, WHOLE, Conversation, looks
from tests.support import Reply, ToolCall
from tests.support.records import inside, outcomes, tree, values
from tests.transports.server import Server, plain
from turntrace.pipeline import loops
from turntrace.pipeline.worker import worker
from turntrace.recording.units import unit
from turntrace.records import Run
from turntrace.util.runtime import runtime

TOOL = "    execute_tool look"
OTHER_TOOLS = [{"type": "function", "function": {"name": "dig", "parameters": {"type": "object"}}}]
FORCED = {"type": "function", "function": {"name": "look"}}


@pytest.fixture
def captured():
    with turntrace.capture(agent_name="loop", flush_interval=600) as captured:
        yield captured


def first_run(captured):
    return next(span.attributes for span in captured.traces[0] if not span.parent_id)


def directly(work):
    work()


def in_a_pool(work):
    with ThreadPoolExecutor() as pool:
        pool.submit(work).result()


def in_a_task(work):
    asyncio.run(asyncio.to_thread(work))


@pytest.mark.parametrize("run", [directly, in_a_pool, in_a_task])
def test_a_tools_model_calls_stand_under_it(captured, model, ask, run):
    model.script = [looks("call_0"), "One.", "Two.", "Done."]
    talk = Conversation(ask, "Look")
    talk.step(user="ann")
    run(lambda: [ask(model="small"), ask(model="small")])
    talk.step()
    assert tree(captured.spans) == [RUN, CHAT, TOOL, *["      chat small"] * 2, CHAT]
    assert values(captured.spans, "turntrace.purpose").count("tool") == 2
    assert set(values(captured.spans, "user.id")) == {"ann"}
    assert first_run(captured)["turntrace.score.turn_count"] == 2


def test_inside_a_unit_a_tools_call_still_stands_under_it(captured, model, ask):
    model.script = [looks("a"), "One.", "Done."]
    talk = Conversation(ask, "Look")
    with turntrace.trace("job"):
        talk.step()
        ask(model="small")
        talk.step()
    run = [RUN, CHAT, TOOL, "      chat small", CHAT]
    assert tree(captured.spans) == ["invoke_workflow job", *(f"  {line}" for line in run)]


def test_with_two_tools_a_call_stands_under_the_run(captured, model, ask):
    model.script = [looks("a", "b"), "One.", "Done."]
    talk = Conversation(ask, "Look")
    talk.step()
    ask(model="small")
    talk.step()
    assert tree(captured.spans) == [RUN, CHAT, TOOL, TOOL, "  chat small", CHAT]


@pytest.mark.parametrize("prompt", ["Look", "Dig"])
def test_a_loop_inside_a_tool_is_its_subagent(captured, model, ask, prompt):
    model.script = [
        looks("call_0"),
        Reply(tool_calls=[ToolCall("dig", {}, id="call_0")]),
        "A.",
        "B.",
        "Done.",
    ]
    talk, inner = Conversation(ask, "Look"), Conversation(ask, prompt)
    talk.step()
    inner.step(tools=OTHER_TOOLS)
    ask(model="small")
    inner.step(tools=OTHER_TOOLS)
    talk.step()
    subagent = [RUN, CHAT, "    execute_tool dig", "      chat small", CHAT]
    assert tree(captured.spans) == [RUN, CHAT, TOOL, *(f"      {line}" for line in subagent), CHAT]


DIGS = Reply(tool_calls=[ToolCall("dig", {}, id="d")])
DIGGER = ["invoke_agent digger", CHAT, "    execute_tool dig", CHAT]


def run_agent(in_its_tool=lambda: None):
    async def main():
        dig = agents.function_tool(lambda: str(in_its_tool()), name_override="dig")
        async with openai.AsyncOpenAI() as client:
            agent = agents.Agent("digger", model=agents.OpenAIResponsesModel("gpt-4o", client), tools=[dig])
            await agents.Runner.run(agent, "zqasked", run_config=agents.RunConfig(group_id="its own"))

    asyncio.run(main())


@pytest.mark.parametrize("in_a_unit", [False, True])
@pytest.mark.parametrize("run", [directly, in_a_pool])
@pytest.mark.parametrize("privacy", ["conversations", "full-debug"])
def test_an_sdks_agent_inside_a_tool_is_its_subagent(model, ask, privacy, run, in_a_unit):
    model.script = [looks("a"), DIGS, "zqanswered", "Done."]
    with (
        turntrace.capture(agent_name="loop", privacy=privacy, flush_interval=600) as captured,
        turntrace.context(session_id="chat"),
        unit("job", "jobs") if in_a_unit else nullcontext(),
    ):
        talk = Conversation(ask, "Look")
        talk.step()
        run(lambda: run_agent(worker.drain))
        talk.step()
    (spans,) = captured.traces
    assert tree(spans) == [RUN, CHAT, TOOL, *(f"      {line}" for line in DIGGER), CHAT]
    assert [each in str(spans) for each in ("zqasked", "zqanswered")] == [privacy == "full-debug"] * 2
    assert set(values(spans, "session.id")) == {"chat"}
    assert [*filter(None, values(spans, "turntrace.score.turn_count"))] == [2]


def test_an_agent_stands_under_the_innermost_loops_tool(captured, model, ask):
    model.script = [looks("a"), DIGS, DIGS, "A.", "B.", "Done."]
    talk, inner = Conversation(ask, "Look"), Conversation(ask, "Dig")
    talk.step()
    inner.step(tools=OTHER_TOOLS)
    run_agent()
    inner.step(tools=OTHER_TOOLS)
    talk.step()
    subagent = [RUN, CHAT, "    execute_tool dig", *(f"      {line}" for line in DIGGER), CHAT]
    assert tree(captured.spans) == [RUN, CHAT, TOOL, *(f"      {line}" for line in subagent), CHAT]


@pytest.mark.parametrize("reveal", [turntrace.trace_id, turntrace.headers, lambda: turntrace.score("fit", 1)])
def test_an_agent_whose_trace_id_is_known_keeps_it_and_its_content_is_tool_io(model, ask, reveal):
    model.script = [looks("a"), DIGS, "zqanswered", "Done."]
    with turntrace.capture(service_name="loop", privacy="conversations", flush_interval=600) as captured:
        talk = Conversation(ask, "Look")
        talk.step()
        run_agent(reveal)
        talk.step()
    assert sorted(map(tree, captured.traces)) == [DIGGER, WHOLE]
    assert "zq" not in str(captured.spans)


def test_in_the_apps_provider_a_tools_agent_stays_whole_and_its_content_is_tool_io(model, ask):
    model.script = [looks("a"), DIGS, "zqanswered", "Done."]
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    turntrace.instrument(tracer_provider=provider, privacy="conversations")
    talk = Conversation(ask, "Look")
    talk.step()
    run_agent()
    talk.step()
    turntrace.flush()
    spans = exporter.get_finished_spans()
    assert sorted(Counter(span.context.trace_id for span in spans).values()) == [4, 4]
    assert "zq" not in str([dict(span.attributes) for span in spans])


def test_an_agent_after_a_tool_call_that_is_never_answered_keeps_its_own_trace(model, ask):
    model.script = [looks("a"), DIGS, "zqanswered"]
    with turntrace.capture(service_name="loop", privacy="conversations", flush_interval=600) as captured:
        Conversation(ask, "Route").step()
        run_agent()
    assert sorted(map(tree, captured.traces)) == [DIGGER, [RUN, CHAT]]
    assert "zqanswered" in str(captured.spans)


def as_another_user(ask):
    with turntrace.context(user_id="bob"):
        ask()


def for_another_tenant(ask):
    with turntrace.context(tenant="acme"):
        ask()


def in_another_unit(ask):
    with turntrace.trace("job"):
        ask()


def in_another_request(ask):
    with TracerProvider().get_tracer("app").start_as_current_span("request"):
        ask()


def as_a_later_prompt(ask):
    ask()  # Its guardrail
    ask(tools=TOOLS)


@pytest.mark.parametrize(
    "other",
    [
        as_another_user,
        for_another_tenant,
        in_another_unit,
        in_another_request,
        as_a_later_prompt,
        lambda ask: ask(user="bob"),
        lambda ask: Context().run(ask),
    ],
)
def test_a_call_for_someone_else_is_never_a_tools(captured, model, ask, other):
    model.script = [looks("a"), "One.", "Two.", "Three."]
    talk = Conversation(ask, "Look")
    talk.step(user="ann")
    other(ask)
    talk.step(user="ann")
    assert WHOLE in map(tree, captured.traces)


@pytest.mark.parametrize("other", [as_another_user, for_another_tenant, in_another_unit, in_another_request])
def test_an_agent_for_someone_else_is_never_a_tools(captured, model, ask, other):
    model.script = [looks("a"), "One.", "Done."]
    talk = Conversation(ask, "Look")
    talk.step()
    other(run_agent)
    talk.step()
    assert WHOLE in map(tree, captured.traces)


def test_calls_after_a_tool_call_that_is_never_answered_keep_their_own_traces(model, ask):
    model.script = [looks("a"), "One.", Reply(tool_calls=[ToolCall("dig", {}, id="b")]), "Done."]
    with turntrace.capture(agent_name="loop", privacy="full-debug", flush_interval=600) as captured:
        Conversation(ask, "Extract").step()
        ask()
        later = Conversation(ask, "Dig")
        later.step(tools=OTHER_TOOLS)
        Context().run(later.step, tools=OTHER_TOOLS)
    first, second, third = captured.traces
    assert (tree(first), tree(second), len(third)) == ([RUN, CHAT], ["chat gpt-4o"], 4)
    assert "One." in second[0].attributes["gen_ai.output.messages"]


@pytest.mark.parametrize("limit", ["MAX_TOOL_WAIT_SECONDS", "MAX_WAITING_BYTES"])
def test_a_held_call_is_sent_without_a_flush(captured, model, ask, monkeypatch, limit):
    model.script = [looks("a"), "One."]
    Conversation(ask, "Extract").step()
    ask()
    monkeypatch.setattr(loops, limit, 0)
    worker._round(due=True)
    assert [span.name for span in runtime.pipeline.stages.router.recent].count("chat gpt-4o") == 2


def test_a_tool_that_nobody_saw_is_no_success(captured, model, ask):
    model.script = [looks("a"), "Done."]
    talk = Conversation(ask, "Look")
    talk.step()
    talk.step()
    assert sorted(outcomes(captured.spans)) == ["ok", "ok", "ok", "unknown"]
    assert first_run(captured)["turntrace.score.tool_call_count"] == 1
    assert "turntrace.score.tool_success_rate" not in first_run(captured)


@pytest.mark.parametrize("choice", [FORCED, "required"])
def test_a_forced_tool_call_is_an_answer(model, ask, choice):
    model.script = [looks("a"), "One."]
    with turntrace.capture(agent_name="loop", privacy="full-debug") as captured:
        Conversation(ask, "Extract").step(tool_choice=choice)
        ask()
        assert [tree(trace) for trace in captured.traces] == [[RUN, CHAT], ["chat gpt-4o"]]
        assert "sky" in first_run(captured)["output.value"]


def test_a_forced_tool_call_that_is_answered_stays_one_run(captured, model, ask):
    model.script = [looks("a"), "Done."]
    talk = Conversation(ask, "Look")
    talk.step(tool_choice=FORCED)
    talk.step()
    assert tree(captured.spans) == WHOLE


@pytest.fixture
def post():
    """Posts a request by hand, to a server that gives the reply."""
    with Server() as server, httpx.Client() as client:

        def post(path, reply, **request):
            server.will(plain(reply))
            client.post(f"{server.url}/v1/{path}", json={"model": "gpt-4o", "tools": TOOLS, **request})

        yield post


SEARCH = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "sky"}}
FOUND = {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": []}
TEXT = {"type": "text", "text": "Blue."}
LOOK = {"role": "user", "content": "Look"}


def test_a_paused_turn_continues_its_run(captured, post):
    post("messages", {"content": [SEARCH], "stop_reason": "pause_turn"}, messages=[LOOK])
    turntrace.flush(30)
    sent_back = [LOOK, {"role": "assistant", "content": [SEARCH]}]
    post("messages", {"content": [FOUND, TEXT], "stop_reason": "end_turn"}, messages=sent_back)
    assert tree(captured.spans) == [RUN, CHAT, CHAT, "    execute_tool web_search"]
    assert set(outcomes(captured.spans)) == {"ok"}


@pytest.mark.parametrize("reason", ["pause_turn", "max_tokens"])
@pytest.mark.parametrize(("then", "runs"), [([], 1), ([{"role": "user", "content": "Next"}], 2)])
def test_an_unfinished_turn_goes_on_only_without_a_new_prompt(post, reason, then, runs):
    with turntrace.capture(flush_interval=600) as captured:
        post("messages", {"content": [TEXT], "stop_reason": reason}, messages=[LOOK])
        sent_back = [LOOK, {"role": "assistant", "content": [TEXT]}, *then]
        post("messages", {"content": [TEXT], "stop_reason": "end_turn"}, messages=sent_back)
    assert (len(captured.traces), len(captured.spans)) == (runs, runs + 2)


def test_an_approval_continues_its_run_and_the_providers_tool_may_fail(captured, post):
    asks = {"type": "mcp_approval_request", "id": "mcpr_1", "name": "lookup"}
    post("responses", {"id": "resp_1", "status": "completed", "output": [asks]}, input="Look")
    failed = {"type": "mcp_call", "id": "mcp_1", "name": "lookup", "arguments": "{}", "error": "Secret"}
    approval = {"type": "mcp_approval_response", "approval_request_id": "mcpr_1", "approve": True}
    post(
        "responses",
        {"status": "completed", "output": [failed]},
        input=[approval],
        previous_response_id="resp_1",
    )
    assert tree(captured.spans) == [RUN, CHAT, CHAT, "    execute_tool lookup"]
    (tool,) = [span for span in captured.spans if span.failed]
    assert tool.attributes["gen_ai.tool.type"] == "extension" and "Secret" not in str(captured.spans)
    assert first_run(captured)["turntrace.score.tool_success_rate"] == 0


@pytest.mark.parametrize(
    ("path", "fields", "user", "session"),
    [
        ("chat/completions", {"user": "ann", "safety_identifier": "other"}, "ann", "usual"),
        ("responses", {"safety_identifier": "ann", "conversation": "conv_1"}, "ann", "conv_1"),
        ("responses", {"conversation": {"id": "conv_1"}}, "nobody", "conv_1"),
        ("messages", {"metadata": {"user_id": "ann"}}, "ann", "usual"),
        (
            "messages",
            {"metadata": {"user_id": " Ann@Example.com"}},
            sha256(b"ann@example.com").hexdigest()[:12],
            "usual",
        ),
    ],
)
def test_a_request_names_its_user_and_session(post, path, fields, user, session):
    reply = {
        "id": "1",
        "status": "completed",
        "stop_reason": "end_turn",
        "choices": [{"finish_reason": "stop"}],
    }
    with turntrace.capture(user_id="nobody", session_id="usual") as captured:
        post(path, reply, messages=[LOOK], input="Look", **fields)
        with turntrace.context(user_id="mine", session_id="chat"):
            post(path, reply, messages=[LOOK], input="Look", **fields)
    labels = zip(values(captured.spans, "user.id"), values(captured.spans, "session.id"), strict=True)
    assert list(labels) == [(user, session)] * 2 + [("mine", "chat")] * 2


def test_an_sdks_run_takes_the_user_of_its_first_request(captured, ask):
    with inside(Run(name="sdk")):
        ask(user="ann")
        ask(user=openai.omit)
        ask(user="bob")
    assert values(captured.traces[0], "user.id") == ["ann", "ann", "ann", "bob"]


@pytest.mark.parametrize("seed", range(3))
def test_any_interleaving_of_tasks_keeps_each_prompts_calls_together(captured, model, ask, seed):
    chance = random.Random(seed)
    tasks = {f"m{number}": (Context(), Conversation(ask, "Same")) for number in range(4)}
    steps = {name: ["asks", *["inner"] * chance.randrange(3), "asks", "inner", "ends"] for name in tasks}
    expected = sorted([name] * len(each) for name, each in steps.items())
    while steps:
        name = chance.choice(sorted(steps))
        (task, talk), step = tasks[name], steps[name].pop(0)
        model.script = [looks("call_0") if step == "asks" else "Done."]
        task.run(ask if step == "inner" else talk.step, model=name)
        steps = {name: left for name, left in steps.items() if left}
    models = [[*filter(None, values(trace, "gen_ai.request.model"))] for trace in captured.traces]
    assert sorted(models) == expected
