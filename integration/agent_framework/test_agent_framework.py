"""What Microsoft Agent Framework has beyond the contract."""

import asyncio
import gc

import agent_framework as af
import pytest
from agent_framework.openai import OpenAIChatClient
from agent_framework.orchestrations import SequentialBuilder

from integration.agent_framework.agent_framework_app import AgentFrameworkApp, InProcessClient
from integration.in_process import calling, of_type
from tests.contract.app import Agent
from tests.contract.scenarios import broken, lookup
from tests.support import Reply, ToolCall, outline

CHAT = "chat gpt-5-mini"
ONE_TOOL = [CHAT, "  execute_tool lookup", CHAT]
app = AgentFrameworkApp()
app.model = "gpt-5-mini"


def agent(name="assistant", *tools, **options):
    return app.build(Agent(name, "Be brief.", tools), **options)


@pytest.fixture(params=["plain", "streamed"])
def run(request):
    async def run(runnable, *given, **options):
        if request.param == "plain":
            return await runnable.run(*given, **options)
        return await runnable.run(*given, stream=True, **options).get_final_response()

    return run


def test_the_responses_client_gives_the_same_trace(traced, run):
    built = agent("assistant", lookup, client=OpenAIChatClient("gpt-5-mini"))
    (root,) = traced(run(built, "Go."), calling("lookup", city="Oslo"), "Sunny.")
    assert outline(*root.children) == ONE_TOOL
    assert (root["output.value"], root.children[0]["turntrace.api"]) == ("Sunny.", "openai.responses")


def test_a_stream_may_be_finished_by_another_task(traced):
    async def main():
        updates = af.RawAgent(app.client(), tools=[lookup]).run("Go.", stream=True)
        await asyncio.ensure_future(anext(updates))
        await asyncio.create_task(updates.get_final_response())

    (root,) = traced(main(), calling("lookup", city="Oslo"), "Sunny.")
    assert (outline(*root.children), root.outcome) == (ONE_TOOL, "ok")


def test_a_dropped_stream_is_cancelled_and_an_unread_one_leaves_nothing(traced):
    async def main():
        built = agent(client=InProcessClient("Hi."))
        await anext(built.run("Go.", stream=True))
        unread = built.run("Never.", stream=True)
        assert isinstance(unread, af.ResponseStream)

    async def then_collect():
        await asyncio.create_task(main())
        gc.collect()

    (root,) = traced(then_collect())
    assert root.outcome == "cancelled"


def test_a_failed_model_call_fails_the_run(traced, run):
    async def main():
        with pytest.raises(af.exceptions.ChatClientException):
            await run(agent(), "Go.")

    (root,) = traced(main(), Reply("No.", status=400))
    assert [span.outcome for span in root.walk()] == ["error", "error"]


def test_a_failed_tool_keeps_its_exceptions_type(traced, run):
    (root,) = traced(run(agent("assistant", broken), "Go."), calling("broken", city="Oslo"), "Sorry.")
    assert (root.outcome, of_type(root, "tool")[0]["error.type"]) == ("ok", "ConnectionError")


def test_a_workflow_is_one_trace_without_its_plumbing_or_made_up_sessions(traced, run):
    workflow = SequentialBuilder(participants=[agent("first"), agent("second")]).build()
    (root,) = traced(run(workflow, "Go."), "One.", "All done.")
    assert outline(*root.children) == ["invoke_agent first", f"  {CHAT}", "invoke_agent second", f"  {CHAT}"]
    assert (root["output.value"], root.outcome) == ("All done.", "ok")
    assert not [span for span in root.walk() if "session.id" in span]


def test_a_workflow_as_an_agent_is_one_run(traced, run):
    built = SequentialBuilder(participants=[agent("first")]).build().as_agent(name="team")
    (root,) = traced(run(built, "Go.", session=af.AgentSession(session_id="chat-1")), "Done.")
    assert outline(root) == ["invoke_agent team", "  invoke_agent first", f"    {CHAT}"]
    assert {span["session.id"] for span in root.walk()} == {"chat-1"}


def test_a_workflow_pauses_and_resumes_within_one_prompt(traced, run):
    workflow = SequentialBuilder(participants=[agent("first", lookup, approval="always_require")]).build()

    async def main():
        (asked,) = (await run(workflow, "Go.")).get_request_info_events()
        await run(workflow, responses={asked.request_id: asked.data.to_function_approval_response(True)})

    paused, resumed = traced(main(), calling("lookup", city="Oslo"), "Sunny.")
    assert (paused.outcome, resumed.outcome, len(of_type(resumed, "tool"))) == ("paused", "ok", 1)
    assert paused["turntrace.prompt_number"] == resumed["turntrace.prompt_number"]


@pytest.mark.parametrize("waits_for", ["approval", "the app"])
def test_each_call_of_a_reply_that_waits_has_one_span(traced, run, waits_for):
    if waits_for == "approval":
        waiting = af.tool(lookup, name="book", approval_mode="always_require")
    else:
        waiting = af.FunctionTool(name="book", description="Book a trip.", func=None)
    built = af.Agent(client=app.client(), name="assistant", tools=[waiting, lookup])
    both = Reply(tool_calls=[ToolCall(name, {"city": "Oslo"}) for name in ("book", "lookup")])
    (root,) = traced(run(built, "Go."), both)
    outcomes = sorted((span["gen_ai.tool.name"], span.outcome) for span in root.children[0].children)
    assert [name for name, _ in outcomes] == ["book", "lookup"]
    assert (root.outcome, outcomes[0][1]) == ("paused", "paused")


def test_each_turn_of_a_handoff_workflow_is_a_prompt(traced, run):
    team = app.team(Agent("assistant", "Be brief.", successor=Agent("specialist", "Be exact.")))

    async def main():
        (asked,) = (await run(team, "Go.")).get_request_info_events()
        await run(team, responses={asked.request_id: [af.Message("user", ["More."])]})

    first, second = traced(main(), calling("handoff_to_specialist"), "One.", "Two.")
    assert [(root.outcome, root["output.value"]) for root in (first, second)] == [
        ("ok", "One."),
        ("ok", "Two."),
    ]
    assert second["turntrace.prompt_number"] == first["turntrace.prompt_number"] + 1
    assert "More." in second["input.value"]
    assert second.children[0]["gen_ai.agent.name"] == "specialist"


def test_a_functional_workflow_has_steps(traced):
    @af.step
    async def prepare(text):
        return text.strip()

    @af.workflow
    async def pipeline(text):
        return (await agent().run(await prepare(text))).text

    built = pipeline.build() if hasattr(pipeline, "build") else pipeline

    async def main():
        await built.run(" Go. ")

    (root,) = traced(main(), "Hi.")
    assert [span.type for span in root.walk()] == ["agent", "chain", "agent", "generation"]
    assert (root.name, root["output.value"]) == ("invoke_agent pipeline", "Hi.")


def test_a_bare_clients_tool_is_recorded_once(traced):
    async def main():
        await app.client().get_response([af.Message("user", ["Go."])], options={"tools": [af.tool(lookup)]})

    (root,) = traced(main(), calling("lookup", city="Oslo"), "Sunny.")
    assert outline(*root.children) == ONE_TOOL


def test_compacted_tool_results_do_not_leave_as_answers(traced, model, otlp, run):
    strategy = af.ToolResultCompactionStrategy(keep_last_tool_call_groups=1)
    replies = calling("lookup", city="Zqoslo"), calling("lookup", city="Rome"), "Sunny."
    main = run(agent("assistant", lookup, compaction_strategy=strategy), "Go.")
    traced(main, *replies, privacy="conversations")
    assert "[Tool results" in model.requests[-1].text and "Zqoslo" in model.requests[-1].text
    assert b"Sunny." in otlp.raw and b"Zqoslo" not in otlp.raw


def test_an_in_process_client_keeps_its_usage_and_content(traced, run):
    client = InProcessClient("Hi.", {"input_token_count": 10, "output_token_count": 3})
    (root,) = traced(run(agent(client=client), "Go."))
    (call,) = root.children
    assert (call["gen_ai.usage.input_tokens"], call["gen_ai.usage.output_tokens"]) == (10, 3)
    assert "Go." in call["gen_ai.input.messages"] and "Hi." in call["gen_ai.output.messages"]


def test_a_summary_is_beside_the_in_process_call_that_needed_it(traced, run):
    strategy = af.SummarizationStrategy(client=app.client(), target_count=1, threshold=0)
    history = [af.Message(role, ["Words."]) for role in ("user", "assistant", "user")]
    (root,) = traced(
        run(agent(client=InProcessClient("Hi."), compaction_strategy=strategy), history), "So far."
    )
    assert {call.name: call.get("turntrace.purpose") for call in root.children} == {
        "chat InProcessClient": None,
        CHAT: "compaction",
    }
