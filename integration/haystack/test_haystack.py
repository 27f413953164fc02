"""What Haystack has beyond the contract, in every supported version."""

import asyncio

import pytest
from haystack import Pipeline, SuperComponent, component
from haystack.components.agents import Agent
from haystack.core.errors import BreakpointException, PipelineRuntimeError
from haystack.dataclasses import ChatMessage
from haystack.dataclasses.breakpoints import Breakpoint
from haystack.tools import create_tool_from_function

import turntrace
from integration.haystack.haystack_app import AsyncPipeline, generator, rag
from integration.in_process import calling, root_in
from tests.contract.scenarios import lookup
from tests.support import Reply, ToolCall, outline

CHAT = "chat gpt-5-mini"
RAG = ["invoke_agent pipeline", "  search", "  prompt", "  llm", f"    {CHAT}"]
QUESTION = [ChatMessage.from_user("Weather?")]


pytestmark = pytest.mark.usefixtures("tracing")


def agent(**options):
    return Agent(chat_generator=generator(), tools=[create_tool_from_function(lookup)], **options)


def holding(**components):
    pipeline = Pipeline()
    for name, each in components.items():
        pipeline.add_component(name, each)
    return pipeline


@pytest.mark.parametrize(
    "data", [{"query": "Weather?"}, {name: {"query": "Weather?"} for name in ("search", "prompt")}]
)
def test_an_async_pipeline_has_its_prompt_answer_and_steps(model, otlp, data):
    model.script = [Reply("Mild.")]
    asyncio.run(rag("Answer.", kind=AsyncPipeline).run_async(data))
    root = root_in(otlp)
    assert outline(root) == RAG
    assert (root["input.value"], root["output.value"]) == ("Weather?", "Mild.")
    search, prompt, _ = root.children
    assert search.type == "retriever"
    assert "Oslo is mild" in search["output.value"] and "Oslo is mild" in prompt["output.value"]


def test_a_pipelines_metadata_names_and_labels_the_trace(model, otlp):
    model.script = [Reply("Mild.")]
    rag("Answer.", metadata={"name": "support", "team": "search"}).run({"query": "Weather?"})
    root = root_in(otlp)
    assert root.name == "invoke_agent support"
    assert {span["langfuse.trace.metadata.team"] for span in root.walk()} == {"search"}


@pytest.mark.parametrize("privacy", ["prompts-only", "conversations"])
def test_documents_stay_out_of_narrower_presets(model, otlp, privacy):
    model.script = [Reply("Mild.")]
    with turntrace.context(privacy=privacy):
        rag("Answer.", "Weather zqpassage").run({"query": "Weather?"}, include_outputs_from={"search"})
    assert root_in(otlp)["input.value"] == "Weather?"
    assert "zqpassage" in model.requests[0].text and b"zqpassage" not in otlp.raw


def test_an_agent_in_a_pipeline_is_a_run_with_its_components_name(model, otlp):
    model.script = [calling("lookup", city="Oslo"), Reply("Sunny.")]
    holding(forecaster=agent()).run({"messages": QUESTION})
    root = root_in(otlp)
    assert outline(root) == [
        *("invoke_agent pipeline", "  invoke_agent forecaster"),
        *(f"    {CHAT}", "      execute_tool lookup", f"    {CHAT}"),
    ]
    assert (root["input.value"], root["output.value"]) == ("Weather?", "Sunny.")


def test_a_super_component_is_one_step(model, otlp):
    model.script = [Reply("Mild.")]
    holding(inner=SuperComponent(rag("Answer."))).run({"query": "Weather?"})
    assert outline(root_in(otlp)) == [RAG[0], "  inner", *(f"  {line}" for line in RAG[1:])]


def test_calls_of_one_tool_keep_their_own_ids(model, otlp):
    cities = {f"call_{number}": city for number, city in enumerate(["Oslo", "Bergen", "Oslo"])}
    calls = [ToolCall("lookup", {"city": city}, call_id) for call_id, city in cities.items()]
    model.script = [Reply(tool_calls=calls), Reply("Sunny.")]
    agent().run(QUESTION)
    tools = root_in(otlp).children[0].children
    assert {
        each["gen_ai.tool.call.id"]: each.json("gen_ai.tool.call.arguments")["city"] for each in tools
    } == cities


def test_the_result_of_a_tool_that_ends_the_run_is_no_answer(model, otlp):
    model.script = [calling("lookup", city="zqcity")]
    with turntrace.context(privacy="conversations"):
        agent(exit_conditions=["lookup"]).run(QUESTION)
    assert root_in(otlp).outcome == "ok"
    assert b"zqcity" not in otlp.raw


def test_a_failed_component_has_its_own_error(otlp):
    @component
    class Broken:
        @component.output_types(text=str)
        def run(self, query: str):
            raise ConnectionError("Down.")

    with pytest.raises(PipelineRuntimeError):
        holding(station=Broken()).run({"query": "Weather?"})
    root = root_in(otlp)
    assert (root.outcome, root.children[0]["error.type"]) == ("error", "ConnectionError")


def test_a_breakpoint_is_a_pause(otlp):
    with pytest.raises(BreakpointException):
        rag("Answer.").run({"query": "Weather?"}, break_point=Breakpoint("llm"))
    assert root_in(otlp).outcome == "paused"
