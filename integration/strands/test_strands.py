"""What Strands has beyond the contract."""

from importlib.util import find_spec

import pytest
from strands.agent.conversation_manager import SummarizingConversationManager
from strands.hooks import BeforeInvocationEvent, BeforeToolCallEvent
from strands.multiagent import GraphBuilder, Swarm
from strands.session import FileSessionManager

from integration.in_process import calling, of_type
from integration.strands.strands_app import InProcessModel, StrandsApp, Weather
from tests.contract.app import Agent
from tests.contract.scenarios import broken, lookup
from tests.support import outline

CHAT = "chat gpt-5-mini"
app = StrandsApp()
app.model = "gpt-5-mini"


def agent(name="assistant", *tools, **options):
    return app.build(Agent(name, "Be brief.", tools), **options)


def test_a_swarm_is_one_trace(traced, tmp_path):
    swarm = Swarm(
        [agent("first"), agent("second")], session_manager=FileSessionManager("chat-1", str(tmp_path))
    )
    handoff = calling("handoff_to_agent", agent_name="second", message="Yours.")
    (root,) = traced(swarm.invoke_async("Go."), handoff, "Handed over.", "Done.")
    assert outline(root)[:4] == [
        "invoke_agent swarm",
        "  invoke_agent first",
        f"    {CHAT}",
        "      execute_tool handoff_to_agent",
    ]
    assert outline(root.children[1]) == ["invoke_agent second", f"  {CHAT}"]
    assert {(span["session.id"], span.outcome) for span in root.walk()} == {("chat-1", "ok")}
    assert "Go." in root["input.value"]
    assert root["output.value"] == root.children[1]["output.value"]


def graph_of(first, second):
    builder = GraphBuilder()
    builder.add_edge(builder.add_node(first, "first"), builder.add_node(second, "second"))
    builder.set_max_node_executions(3)
    return builder.build()


def test_one_nodes_answer_does_not_leave_as_the_next_ones_prompt(traced, model, otlp):
    graph = graph_of(agent("first"), agent("second"))
    (root,) = traced(graph.invoke_async("Zqprompt"), "Zqanswer", "Done.", privacy="prompts-only")
    assert [span.name for span in root.children] == ["invoke_agent first", "invoke_agent second"]
    assert "Zqanswer" in model.requests[-1].text
    assert b"Zqprompt" in otlp.raw and b"Zqanswer" not in otlp.raw


def test_a_graph_pauses_and_resumes_within_one_prompt(traced):
    second = agent("second", lookup)
    second.hooks.add_callback(BeforeToolCallEvent, lambda event: event.interrupt("approval"))
    graph = graph_of(agent("first"), second)

    async def main():
        (asked,) = (await graph.invoke_async("Go.")).interrupts
        await graph.invoke_async([{"interruptResponse": {"interruptId": asked.id, "response": "yes"}}])

    paused, resumed = traced(main(), "Ready.", calling("lookup", city="Oslo"), "Sunny.")
    assert (paused.outcome, resumed.outcome, resumed["output.value"]) == ("paused", "ok", "Sunny.")
    assert paused["turntrace.prompt_number"] == resumed["turntrace.prompt_number"]


def test_the_random_session_id_is_not_used(traced):
    (root,) = traced(agent().invoke_async("Go."), "Hi.")
    assert "session.id" not in root


def test_cancel_ends_the_run_as_cancelled(traced):
    def stop() -> str:
        """Stop."""
        built.cancel()
        return "Stopping."

    built = agent("assistant", stop)
    (root,) = traced(built.invoke_async("Go."), calling("stop"), "Too late.")
    assert root.outcome == "cancelled"


def test_leaving_the_stream_at_its_result_is_no_cancellation(traced):
    async def main():
        events = agent().stream_async("Go.")
        while "result" not in await anext(events):
            pass
        await events.aclose()

    (root,) = traced(main(), "Hi.")
    assert (root.outcome, root["output.value"]) == ("ok", "Hi.")


def refusing(event):
    event.cancel_tool = "Not allowed."


def reporting() -> dict:
    """Report a failure."""
    return {"status": "error", "content": [{"text": "No luck."}]}


@pytest.mark.parametrize(
    ("name", "hook", "expected"),
    [
        ("broken", None, ("error", "ConnectionError")),
        ("reporting", None, ("error", "tool_error")),
        ("broken", refusing, ("cancelled", None)),
    ],
    ids=["raised", "returned", "refused"],
)
def test_a_tool_that_gives_no_result_says_why(traced, name, hook, expected):
    built = agent("assistant", broken, reporting)
    if hook:
        built.hooks.add_callback(BeforeToolCallEvent, hook)
    (root,) = traced(built.invoke_async("Go."), calling(name, city="Oslo"), "Sorry.")
    (tool,) = of_type(root, "tool")
    assert (root.outcome, (tool.outcome, tool.get("error.type"))) == ("ok", expected)


def test_a_structured_answer_is_an_answer_and_no_tool(traced):
    main = agent().invoke_async("Go.", structured_output_model=Weather)
    (root,) = traced(main, calling("Weather", city="Oslo", degrees=21), privacy="conversations")
    assert outline(*root.children) == [CHAT]
    assert root.json("output.value") == {"city": "Oslo", "degrees": 21}


def test_a_summarizing_agents_call_is_a_compaction(traced, otlp):
    manager = SummarizingConversationManager(0.8, 1, summarization_agent=agent("summarizer"))
    history = [{"role": role, "content": [{"text": "Words."}]} for role in ("user", "assistant") * 2]
    built = agent(conversation_manager=manager, messages=history)
    built.hooks.add_callback(BeforeInvocationEvent, lambda event: manager.reduce_context(built))
    (root,) = traced(built.invoke_async("Go."), "Zqsummary of it all.", "Hi.", privacy="conversations")
    assert [call.get("turntrace.purpose") for call in root.children] == ["compaction", None]
    assert b"Zqsummary" not in otlp.raw


@pytest.mark.parametrize("given", [6, 10], ids=["beside", "inside"])
def test_an_in_process_model_keeps_its_usage_wherever_it_counts_the_cache(traced, given):
    usage = {"inputTokens": given, "outputTokens": 3, "cacheReadInputTokens": 4, "totalTokens": 13}
    (root,) = traced(agent(model=InProcessModel("Hi.", usage)).invoke_async("Go."))
    (call,) = root.children
    assert (call["gen_ai.usage.input_tokens"], call["gen_ai.usage.cache_read.input_tokens"]) == (10, 4)
    assert "Go." in call["gen_ai.input.messages"] and "Hi." in call["gen_ai.output.messages"]
    assert "Be brief." in call["gen_ai.system_instructions"]
    assert call["turntrace.time_to_first_token"] > 0


def test_an_ordinary_history_is_shown(traced):
    history = [{"role": role, "content": [{"text": f"Zq{role}"}]} for role in ("user", "assistant")]
    (root,) = traced(agent(messages=history).invoke_async("Go."), "Hi.", privacy="conversations")
    assert all(text in root.children[0]["gen_ai.input.messages"] for text in ("Zquser", "Zqassistant"))


if find_spec("strands.context_manager"):

    def test_the_context_managers_summary_is_a_compaction(traced, model, otlp):
        from strands.context_manager import ContextManager, Offload

        def report() -> str:
            """Give a long report."""
            return "Words. " * 2000

        manager = ContextManager(strategies=[Offload.summarize("tool_results").when(block_threshold=200)])
        main = agent("assistant", report, context_manager=manager).invoke_async("Go.")
        (root,) = traced(main, calling("report"), "Zqsummary of it all.", "Done.", privacy="conversations")
        assert [call.get("turntrace.purpose") for call in of_type(root, "generation")] == [
            None,
            "compaction",
            None,
        ]
        assert "Zqsummary" in model.requests[-1].text and b"Zqsummary" not in otlp.raw


def test_other_trace_attributes_are_metadata(traced):
    labels = {
        "user.id": "ada",
        "plan": "pro",
        "langfuse.trace.metadata.seats": 3,
        "langfuse.trace.name": "buy",
    }
    labelled = agent()
    labelled.trace_attributes = labels
    (root,) = traced(labelled.invoke_async("Go."), "Done.")
    assert root["langfuse.trace.name"] == "buy"
    assert [span.metadata for span in root.walk()] == [{"plan": "pro", "seats": "3"}] * 2
