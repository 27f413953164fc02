"""What Google's ADK has beyond the contract."""

import asyncio
import inspect
import json

import pytest
from google.adk import Context, Runner, Workflow
from google.adk.agents import LlmAgent, LoopAgent, ParallelAgent, RunConfig, SequentialAgent
from google.adk.events import RequestInput
from google.adk.memory import InMemoryMemoryService
from google.adk.models import BaseLlm, LlmResponse
from google.adk.models.lite_llm import LiteLlm
from google.adk.sessions import InMemorySessionService
from google.adk.tools import FunctionTool, exit_loop, load_memory
from google.genai import types

import turntrace
from integration.google_adk.google_adk_app import GoogleAdkApp, ask, runner_of, turn
from integration.in_process import calling, of_type
from tests.contract.app import Agent
from tests.contract.scenarios import broken, lookup
from tests.support import Reply, outline

CHAT = "chat gemini-2.5-flash"
ME = Agent("assistant", "Be brief.", session="chat-1", user="ada")
app = GoogleAdkApp()
app.model = "gemini-2.5-flash"


def agent(name="assistant", *tools, **options):
    built = app.build(Agent(name, "Be brief."), **options)
    built.tools += tools
    return built


async def drain(runner, **options):
    return [event async for event in runner.run_async(**turn(ME, "Go."), **options)]


def test_the_members_of_a_sequence_have_runs_of_their_own(traced):
    both = ParallelAgent(name="both", sub_agents=[agent("left"), agent("right")])
    root_agent = SequentialAgent(name="steps", sub_agents=[both, agent("last")])
    (root,) = traced(drain(runner_of(root_agent)), "One.", "Two.", "Three.")
    assert [span.name for span in root.children] == ["invoke_agent both", "invoke_agent last"]
    calls = of_type(root, "generation")
    assert {call.parent.name.split()[1] for call in calls} == {"left", "right", "last"}
    assert all(call["gen_ai.agent.name"] == call.parent["gen_ai.agent.name"] for call in calls)
    assert {(span["session.id"], span["user.id"], span.outcome) for span in root.walk()} == {
        ("chat-1", "ada", "ok")
    }
    assert root["output.value"] == "Three."


def test_leaving_a_loop_is_no_cancellation(traced):
    loop = LoopAgent(name="loop", sub_agents=[agent("critic", exit_loop)])
    (root,) = traced(drain(runner_of(loop)), "Again.", calling("exit_loop"))
    assert [(span.name, span.outcome) for span in root.children] == [("invoke_agent critic", "ok")] * 2


def test_another_agents_work_does_not_leave_as_the_users_text(traced, model, otlp):
    first = app.build(Agent("first", "Be brief.", [lookup], successor=Agent("second", "Be exact.")))
    replies = calling("lookup", city="Zqoslo"), calling("transfer_to_agent", agent_name="second"), "Done."
    traced(ask(runner_of(first), ME, "Zqprompt"), *replies, privacy="conversations")
    assert "Zqoslo" in model.requests[-1].text
    assert b"Zqprompt" in otlp.raw and b"Zqoslo" not in otlp.raw


def test_an_ordinary_history_is_shown(traced):
    async def main():
        runner = runner_of(agent())
        await ask(runner, ME, "Zqfirst")
        await ask(runner, ME, "Go on.")

    _, later = traced(main(), "Zqanswer", "Bye.", privacy="conversations")
    assert all(text in later.children[0]["gen_ai.input.messages"] for text in ("Zqfirst", "Zqanswer"))


def test_a_call_without_an_id_still_has_its_tool_under_it(traced):
    content = {"role": "model", "parts": [{"functionCall": {"name": "lookup", "args": {"city": "Oslo"}}}]}
    asking = Reply(body=json.dumps({"candidates": [{"content": content, "finishReason": "STOP"}]}).encode())
    (root,) = traced(drain(runner_of(agent("assistant", lookup))), asking, asking, "Sunny.")
    assert outline(*root.children) == [CHAT, "  execute_tool lookup"] * 2 + [CHAT]


@pytest.mark.parametrize(
    ("call", "error_type"),
    [
        (calling("broken", city="Oslo"), "ConnectionError"),
        (calling("lookup"), "tool_error"),
        (calling("unknown"), "ValueError"),
    ],
    ids=["raised", "bad arguments", "unknown"],
)
def test_a_failure_that_the_model_is_told_of_fails_only_the_tool(traced, call, error_type):
    (root,) = traced(drain(runner_of(agent("assistant", lookup, broken))), call, "Sorry.")
    assert (root.outcome, of_type(root, "tool")[0]["error.type"]) == ("ok", error_type)


def test_a_refused_tool_is_cancelled(traced):
    asking = Agent("assistant", "Be brief.", [lookup], session="chat-1")
    roots = traced(app.approve(asking, "Go.", confirmed=False), calling("lookup", city="Oslo"), "Fine.")
    assert [(root.outcome, of_type(root, "tool")[0].outcome) for root in roots] == [
        ("paused", "paused"),
        ("ok", "cancelled"),
    ]


def test_the_sync_runner_keeps_the_callers_context(traced):
    def main():
        with turntrace.context(user_id="grace"):
            app.run_sync(ME, "Go.")

    (root,) = traced(asyncio.to_thread(main), "Hi.")
    assert root["user.id"] == "grace"


def test_a_workflow_has_steps_and_tools_and_may_pause(traced):
    def prepare(node_input: str):
        return {"city": node_input}

    def confirm():
        yield RequestInput(message="Send it?")

    graph = Workflow(name="graph", edges=[("START", prepare, FunctionTool(lookup), confirm)])
    (root,) = traced(drain(runner_of(graph)))
    assert [(span.type, span.outcome) for span in root.walk()] == [
        ("agent", "paused"),
        ("chain", "ok"),
        ("tool", "ok"),
        ("chain", "paused"),
    ]
    assert root.children[1]["gen_ai.tool.call.result"] == "Sunny in Go.."


def test_a_failed_node_fails_its_workflow(traced):
    def crash(ctx: Context):
        raise KeyError("gone")

    async def main():
        with pytest.raises(KeyError):
            await drain(runner_of(Workflow(name="graph", edges=[("START", crash)])))

    (root,) = traced(main())
    assert [span["error.type"] for span in root.walk()] == ["KeyError"] * 2


def test_a_memory_search_is_a_retriever(traced):
    runner = Runner(
        app_name="weather",
        agent=agent("assistant", load_memory),
        session_service=InMemorySessionService(),
        memory_service=InMemoryMemoryService(),
        auto_create_session=True,
    )
    (root,) = traced(drain(runner), calling("load_memory", query="Oslo"), "Nothing.")
    assert [span.parent.name for span in of_type(root, "retriever")] == ["execute_tool load_memory"]


def test_an_in_process_model_keeps_its_usage_and_content_and_not_its_tools_time(traced):
    call = types.Part(function_call=types.FunctionCall(id="1", name="lookup", args={"city": "Oslo"}))
    parts = iter([call, types.Part(text="Sunny.")])

    class Counting(BaseLlm):
        async def generate_content_async(self, llm_request, stream=False):
            usage = {"prompt_token_count": 10, "cached_content_token_count": 4, "candidates_token_count": 3}
            yield LlmResponse(content=types.ModelContent([next(parts)]), usage_metadata=usage)

    (root,) = traced(drain(runner_of(agent("assistant", lookup, model=Counting(model="mine")))))
    assert outline(*root.children) == ["chat mine", "  execute_tool lookup", "chat mine"]
    first, last = root.children
    assert first.end_ns <= first.children[0].start_ns
    assert (last["gen_ai.usage.input_tokens"], last["gen_ai.usage.cache_read.input_tokens"]) == (10, 4)
    assert "Sunny in Oslo." in last["gen_ai.input.messages"] and "Sunny." in last["gen_ai.output.messages"]


def test_litellm_calls_are_read_at_the_wire(traced):
    async def main():
        built = agent("assistant", lookup, model=LiteLlm(model="openai/gpt-4o-mini"))
        await drain(runner_of(built))

    (root,) = traced(main(), calling("lookup", city="Oslo"), "Sunny.")
    assert outline(*root.children) == ["chat gpt-4o-mini", "  execute_tool lookup", "chat gpt-4o-mini"]
    assert [(call["turntrace.api"], call["gen_ai.usage.output_tokens"]) for call in root.children] == [
        ("openai.chat", 20)
    ] * 2


@pytest.mark.parametrize(
    ("mode", "ending"), [("single_turn", "Found."), ("task", calling("finish_task", result="Found."))]
)
def test_a_subagent_with_a_task_is_under_its_tool(traced, mode, ending):
    boss = LlmAgent(name="boss", model=app.model, sub_agents=[agent("helper", mode=mode)])
    (root,) = traced(drain(runner_of(boss)), calling("helper", request="Look."), ending, "Done.")
    assert outline(*root.children)[:4] == [
        CHAT,
        "  execute_tool helper",
        "    invoke_agent helper",
        f"      {CHAT}",
    ]
    assert {span.outcome for span in root.walk()} == {"ok"}
    assert (root.children[-1]["gen_ai.agent.name"], root["output.value"]) == ("boss", "Done.")


if "abort_signal" in inspect.signature(Runner.run_async).parameters:

    def test_an_aborted_run_is_cancelled(traced):
        signal = asyncio.Event()

        async def stop() -> str:
            """Stop."""
            signal.set()
            await asyncio.sleep(60)

        (root,) = traced(drain(runner_of(agent("assistant", stop)), abort_signal=signal), calling("stop"))
        assert [span.outcome for span in (root, *of_type(root, "tool"))] == ["cancelled"] * 2


def test_the_run_configs_metadata_labels_every_span(traced):
    config = RunConfig(custom_metadata={"plan": "pro"})
    (root,) = traced(drain(runner_of(agent()), run_config=config), "Done.")
    assert [span.metadata for span in root.walk()] == [{"plan": "pro"}] * 2
