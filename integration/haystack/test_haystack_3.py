"""What came with Haystack 3: hooks, templates for the user's message, and streamed pipelines."""

import asyncio

import pytest
from haystack.components.generators.chat import FallbackChatGenerator, OpenAIResponsesChatGenerator
from haystack.dataclasses import ChatMessage
from haystack.hooks.compaction import CompactionHook, SummarizationCompactor
from haystack.hooks.human_in_the_loop import (
    AlwaysAskPolicy,
    BlockingConfirmationStrategy,
    ConfirmationHook,
    ConfirmationUIResult,
)
from haystack.hooks.structured_output import StructuredOutputHook

import turntrace
from integration.haystack.haystack_app import generator, rag
from integration.haystack.test_haystack import CHAT, QUESTION, RAG, agent, holding
from integration.in_process import calling, of_type, root_in
from tests.support import Reply, outline

pytestmark = pytest.mark.usefixtures("tracing")


def test_a_streamed_pipeline_is_one_run(model, otlp):
    async def read():
        return "".join([chunk.content async for chunk in rag("Answer.").stream({"query": "Weather?"})])

    model.script = [Reply("It is mild.")]
    assert asyncio.run(read()) == "It is mild."
    root = root_in(otlp)
    assert (outline(root), root["output.value"]) == (RAG, "It is mild.")


def test_a_fallback_model_stays_in_the_run(model, otlp):
    model.script = [Reply("Gone.", status=404), Reply("Mild.")]
    holding(llm=FallbackChatGenerator([generator("gpt-4o"), generator()])).run({"messages": QUESTION})
    root = root_in(otlp)
    assert (root.outcome, [call.outcome for call in of_type(root, "generation")]) == ("ok", ["error", "ok"])


def test_only_the_question_of_a_template_is_the_prompt(model, otlp):
    model.script = [Reply("Mild.")]
    with turntrace.context(privacy="conversations"):
        agent(user_prompt="{{ notes }} {{ query }}").run([], notes="zqnotes", query="Weather?")
    assert root_in(otlp)["input.value"] == "Weather?"
    assert "zqnotes" in model.requests[0].text and b"zqnotes" not in otlp.raw


def test_a_summary_is_marked_and_stays_out_of_narrower_presets(model, otlp):
    model.script = lambda request: Reply("Mild." if request.tools else "They spoke of zqsummary.")
    history = [ChatMessage.from_user("Rain? " * 300), ChatMessage.from_assistant("No. " * 300)]
    compactor = SummarizationCompactor(generator(), approximate_summary_tokens=10)
    with turntrace.context(privacy="conversations"):
        agent(hooks={"before_llm": [CompactionHook(compactor, context_window=500)]}).run(history + QUESTION)
    purposes = [call.get("turntrace.purpose") for call in of_type(root_in(otlp), "generation")]
    assert purposes == ["compaction", None]
    assert "zqsummary" in model.requests[1].text and b"zqsummary" not in otlp.raw


def test_an_approved_tool_is_under_its_call(model, otlp):
    class Approves:
        def get_user_confirmation(self, *args, **kwargs):
            return ConfirmationUIResult(action="confirm")

    strategy = BlockingConfirmationStrategy(confirmation_policy=AlwaysAskPolicy(), confirmation_ui=Approves())
    model.script = [calling("lookup", city="Oslo"), Reply("Sunny.")]
    agent(hooks={"before_tool": [ConfirmationHook({"lookup": strategy})]}).run(QUESTION)
    assert outline(root_in(otlp)) == [
        "invoke_agent Agent",
        f"  {CHAT}",
        "    execute_tool lookup",
        f"  {CHAT}",
    ]


def test_asking_again_for_valid_output_stays_in_the_run(model, otlp):
    model.script = [Reply("Warm."), Reply('{"degrees": 21}')]
    hooks = {"on_exit": [StructuredOutputHook(schema={"type": "object"})]}
    agent(hooks=hooks, state_schema={"structured_output": {"type": dict}}).run(QUESTION)
    assert outline(root_in(otlp)) == ["invoke_agent Agent", f"  {CHAT}", f"  {CHAT}"]


def test_running_out_of_steps_is_an_error(model, otlp):
    model.script = [calling("lookup", city="Oslo")]
    agent(max_agent_steps=1).run(QUESTION)
    assert root_in(otlp)["error.type"] == "max_agent_steps"


def test_a_tool_is_under_its_call_with_the_responses_api(model, otlp):
    model.script = [calling("lookup", city="Oslo"), Reply("Sunny.")]
    agent().clone(chat_generator=OpenAIResponsesChatGenerator(model="gpt-5-mini")).run(QUESTION)
    assert [tool.parent.name for tool in of_type(root_in(otlp), "tool")] == [CHAT]
