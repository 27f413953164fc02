"""What LlamaIndex has beyond the contract."""

import asyncio
import gc
import json

import pytest
from llama_index.core import Document, PromptTemplate, TreeIndex, get_response_synthesizer
from llama_index.core.agent.workflow import FunctionAgent, ReActAgent
from llama_index.core.chat_engine import CondensePlusContextChatEngine, ContextChatEngine
from llama_index.core.evaluation import AnswerRelevancyEvaluator
from llama_index.core.evaluation.multi_modal import (
    MultiModalFaithfulnessEvaluator,
    MultiModalRelevancyEvaluator,
)
from llama_index.core.extractors import TitleExtractor
from llama_index.core.instrumentation.dispatcher import instrument_tags
from llama_index.core.memory import Memory, StaticMemoryBlock
from llama_index.core.postprocessor import LLMRerank
from llama_index.core.postprocessor.rankGPT_rerank import RankGPTRerank
from llama_index.core.program import (
    FunctionCallingProgram,
    LLMTextCompletionProgram,
    MultiModalLLMCompletionProgram,
)
from llama_index.core.query_engine import RetrieverQueryEngine
from llama_index.core.tools import QueryEngineTool
from llama_index.core.workflow import (
    Context,
    HumanResponseEvent,
    InputRequiredEvent,
    StartEvent,
    StopEvent,
    Workflow,
    step,
)
from llama_index.core.workflow.errors import WorkflowTimeoutError

from integration.in_process import calling
from integration.llama_index.llama_index_app import Notes, Weather, chat_model
from tests.support import Reply, ToolCall, outline

RUN, CHAT = "invoke_agent assistant", "  chat gpt-5-mini"
DOCUMENT = "zqsummerqz"
# The SDK inspects every attribute of an agent at each step.
pytestmark = pytest.mark.filterwarnings("ignore::pydantic.PydanticDeprecationWarning")


async def in_loop(start):
    """A workflow can only be started where a loop is running."""
    await start()


class SharedMemory(Memory):
    def __deepcopy__(self, memo):
        return self  # llama-index-workflows 2.22.1 copies its state, and fails on the memory's database.


def agent_with(*tools, kind=FunctionAgent):
    return kind(name="assistant", llm=chat_model(), tools=list(tools))


def engine(**options):
    return RetrieverQueryEngine.from_args(Notes(), llm=chat_model(), **options)


def in_turn(*replies):
    remaining = iter(replies)
    return lambda request: next(remaining)


def lookup(city: str) -> str:
    return "zqresult"


def everything_in(*roots):
    return str([span.attributes for root in roots for span in root.walk()])


def kinds(root):
    return [span.type for span in root.walk()]


@pytest.mark.parametrize("privacy", ["prompts-only", "conversations", "full-debug"])
def test_a_react_agents_actions_and_observations_are_tool_io(traced, model, privacy):
    action = Reply('Thought: I need a tool.\nAction: lookup\nAction Input: {"city": "zqargument"}')
    answer = Reply("Thought: I know.\nAnswer: zqanswer")
    model.script = in_turn(action, answer, answer)

    async def main():
        agent = agent_with(lookup, kind=ReActAgent)
        context = Context(agent)
        await agent.run("zqprompt", ctx=context)
        await agent.run("Again.", ctx=context)

    first, second = traced(main, privacy=privacy)
    assert outline(first) == [RUN, CHAT, "  execute_tool lookup", CHAT]
    sent = everything_in(first, second)
    assert "zqprompt" in sent
    assert ("zqanswer" in sent) == (privacy != "prompts-only")
    assert ("zqresult" in sent) == ("zqargument" in sent) == (privacy == "full-debug")


def test_a_context_that_is_used_again_keeps_its_memorys_session(traced, model):
    model.script = lambda request: Reply("Done.")

    async def main():
        agent = agent_with()
        context = Context(agent)
        await agent.run("One.", ctx=context, memory=SharedMemory.from_defaults(session_id="chat-1"))
        await agent.run("Two.", ctx=context)

    numbered = [(root["session.id"], root["turntrace.prompt_number"]) for root in traced(main)]
    assert numbered == [("chat-1", 1), ("chat-1", 2)]


def test_memory_blocks_do_not_pass_for_the_system_prompt(traced, model):
    model.script = lambda request: Reply("Done.")
    memory = SharedMemory.from_defaults(memory_blocks=[StaticMemoryBlock(static_content="zqremembered")])
    roots = traced(
        in_loop(lambda: agent_with().run("Go.", memory=memory)),
        privacy="metadata-only",
        capture_system_prompt=True,
    )
    assert "zqremembered" in model.requests[0].text
    assert "zqremembered" not in everything_in(*roots)


def test_a_saved_and_cancelled_run_is_paused_and_then_resumed(traced):
    async def main():
        workflow = Moody()
        handler = workflow.run(mood="ask", query="Go.")
        async for event in handler.stream_events():
            if isinstance(event, InputRequiredEvent):
                break
        saved = handler.ctx.to_dict()
        await handler.cancel_run()
        handler = workflow.run(ctx=Context.from_dict(workflow, saved))
        handler.ctx.send_event(HumanResponseEvent())
        await handler

    paused, resumed = traced(main)
    assert [span.outcome for span in paused.walk()] == ["paused", "paused"]
    assert (resumed.outcome, paused["input.value"], resumed.get("input.value")) == ("ok", "Go.", None)


def test_failed_and_unknown_tools_are_errors_with_a_type(traced, model):
    def broken() -> str:
        raise ConnectionError("Down.")

    model.script = in_turn(calling("broken"), calling("missing"), Reply("Sorry."))
    (root,) = traced(in_loop(lambda: agent_with(broken).run("Go.")))
    assert root.outcome == "ok"
    assert [span["error.type"] for span in root.walk() if span.type == "tool"] == [
        "ConnectionError",
        "tool_error",
    ]


class Moody(Workflow):
    @step
    async def act(self, ctx: Context, ev: StartEvent) -> StopEvent:
        if ev.mood == "fail":
            raise ValueError("No.")
        if ev.mood == "hang":
            ev.entered.set()
            await asyncio.Event().wait()
        if ev.mood == "ask":
            await ctx.wait_for_event(HumanResponseEvent, waiter_id="ask", waiter_event=InputRequiredEvent())
        return StopEvent({"documents": ev.get("documents")})


def test_a_workflow_and_its_step_end_as_they_really_did(traced):
    async def main():
        with pytest.raises(ValueError):
            await Moody().run(mood="fail")
        with pytest.raises(WorkflowTimeoutError):
            await Moody(timeout=0.5).run(mood="hang", entered=asyncio.Event())
        handler = Moody().run(mood="hang", entered=(entered := asyncio.Event()))
        await entered.wait()
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(handler, 0.01)
        handler = Moody().run(mood="ask")
        async for event in handler.stream_events():
            if isinstance(event, InputRequiredEvent):
                handler.ctx.send_event(HumanResponseEvent())
        await handler

    failed, timed_out, cancelled, asked = ([span.outcome for span in root.walk()] for root in traced(main))
    assert (failed, cancelled, asked) == (["error"] * 2, ["cancelled"] * 2, ["ok", "paused", "ok"])
    assert timed_out[0] == "error" and set(timed_out[1:]) <= {"cancelled"}


@pytest.mark.parametrize("privacy", ["conversations", "full-debug"])
def test_a_workflows_other_fields_and_result_may_hold_anything(traced, privacy):
    (root,) = traced(
        in_loop(lambda: Moody().run(mood="calm", query="zqprompt", documents=[DOCUMENT])), privacy=privacy
    )
    assert root["input.value"] == "zqprompt"
    assert (DOCUMENT in everything_in(root)) == (privacy == "full-debug")


async def ask_every_engine():
    engine().query("zqprompt")
    await engine().aquery("zqprompt")
    str(engine(streaming=True).query("zqprompt"))
    await (await engine(streaming=True).aquery("zqprompt")).get_response()
    for kind in (ContextChatEngine, CondensePlusContextChatEngine):
        kind.from_defaults(Notes(), llm=chat_model()).chat("zqprompt")
        list(kind.from_defaults(Notes(), llm=chat_model()).stream_chat("zqprompt").response_gen)
        streamed = await kind.from_defaults(Notes(), llm=chat_model()).astream_chat("zqprompt")
        assert [word async for word in streamed.async_response_gen()]


def test_an_engine_is_a_run_with_its_retriever_and_its_call(traced, model):
    model.script = lambda request: Reply("It is warm.")
    roots = traced(ask_every_engine)
    assert [kinds(root) for root in roots] == [["agent", "retriever", "generation"]] * 10
    assert {(root.outcome, root["output.value"]) for root in roots} == {("ok", "It is warm.")}
    assert all(DOCUMENT in root.children[0]["output.value"] for root in roots)


def test_retrieved_text_passes_for_neither_prompt(traced, model):
    model.script = lambda request: Reply("It is warm.")
    roots = traced(ask_every_engine, privacy="conversations", capture_system_prompt=True)
    assert all(DOCUMENT in request.text for request in model.requests)
    assert all("zqprompt" in everything_in(root) for root in roots)
    assert DOCUMENT not in everything_in(*roots)


def test_a_synthesizer_on_its_own_is_a_run_whose_prompt_is_the_query(traced, model):
    model.script = lambda request: Reply("It is warm.")

    async def main():
        notes = Notes()._retrieve(None)
        get_response_synthesizer(chat_model()).synthesize("zqprompt", notes)
        streaming = get_response_synthesizer(chat_model(), streaming=True)
        str(streaming.synthesize("zqprompt", notes))
        await (await streaming.asynthesize(query="zqprompt", nodes=notes)).get_response()

    roots = traced(main, privacy="prompts-only")
    assert [(kinds(root), root["input.value"]) for root in roots] == [
        (["agent", "generation"], "zqprompt")
    ] * 3
    assert DOCUMENT not in everything_in(*roots)


@pytest.mark.parametrize("privacy", ["conversations", "full-debug"])
def test_documents_sent_outside_any_run_are_no_prompt(traced, model, privacy):
    weather = {"city": "Oslo", "degrees": 1}
    model.script = lambda request: Reply(
        json.dumps(weather), tool_calls=[ToolCall("Weather", weather)] if request.tools else []
    )

    async def main():
        llm, notes = chat_model(), Notes()._retrieve(None)
        for mode in ("compact", "tree_summarize", "simple_summarize"):
            streaming = get_response_synthesizer(llm, response_mode=mode, streaming=True)
            assert list(streaming.get_response("Why?", [DOCUMENT]))
            assert [word async for word in await streaming.aget_response("Why?", [DOCUMENT])]
        for mode in ("compact", "tree_summarize"):
            get_response_synthesizer(llm, response_mode=mode, output_cls=Weather).get_response(
                "?", [DOCUMENT]
            )
        TreeIndex([Document(text=DOCUMENT) for _ in range(3)], llm=llm, num_children=2)
        await TitleExtractor(llm=llm, nodes=1, combine_template=DOCUMENT).acall([Document(text=DOCUMENT)])
        LLMRerank(llm=llm).postprocess_nodes(notes, query_str="Why?")
        RankGPTRerank(llm=llm).postprocess_nodes(notes, query_str="Why?")
        await AnswerRelevancyEvaluator(llm).aevaluate("Why?", DOCUMENT)
        for evaluator in (MultiModalFaithfulnessEvaluator(llm), MultiModalRelevancyEvaluator(llm)):
            evaluator.evaluate("Why?", "So.", [DOCUMENT])
            await evaluator.aevaluate("Why?", "So.", [DOCUMENT])
        reads = {"output_cls": Weather, "prompt_template_str": "Read {document}"}
        MultiModalLLMCompletionProgram.from_defaults(multi_modal_llm=llm, **reads)(document=DOCUMENT)
        for kind in (LLMTextCompletionProgram, FunctionCallingProgram):
            program = kind.from_defaults(llm=llm, **reads)
            program(document=DOCUMENT)
            await program.acall(document=DOCUMENT)
            assert list(program.stream_call(document=DOCUMENT))
            assert [each async for each in await program.astream_call(document=DOCUMENT)]
        template = PromptTemplate("Read {text}")
        llm.structured_predict(Weather, template, text=DOCUMENT)
        await llm.astructured_predict(Weather, template, text=DOCUMENT)
        assert list(llm.stream_structured_predict(Weather, template, text=DOCUMENT))
        assert [each async for each in await llm.astream_structured_predict(Weather, template, text=DOCUMENT)]
        llm.predict(PromptTemplate("Tell me about {topic}."), topic="zqprompt")

    *calls, own = traced(main, privacy=privacy)
    assert [span["turntrace.purpose"] for span in calls] == ["documents"] * (len(model.requests) - 1)
    assert {DOCUMENT in everything_in(span) for span in calls} == {privacy == "full-debug"}
    assert not any(span.parent_id for span in calls)  # An inferred run would take the document as its prompt.
    assert "zqprompt" in everything_in(own)


def test_a_streamed_answer_that_is_never_read_leaves_its_run(traced, model):
    model.script = lambda request: Reply("It is warm.")

    async def main():
        assert engine(streaming=True).query("Go.").source_nodes
        gc.collect()

    (root,) = traced(main)
    assert (kinds(root)[:2], root.outcome) == (["agent", "retriever"], "cancelled")


def test_an_engine_used_as_a_tool_is_a_step_under_it(traced, model):
    model.script = in_turn(calling("notes", input="Weather?"), Reply("Warm."), Reply("Done."))
    (root,) = traced(
        in_loop(lambda: agent_with(QueryEngineTool.from_defaults(engine(), "notes", "Notes.")).run("Go."))
    )
    assert kinds(root) == ["agent", "generation", "tool", "chain", "retriever", "generation", "generation"]


def test_instrument_tags_are_metadata(traced):
    async def main():
        with instrument_tags({"plan": "pro"}):
            await agent_with().run("Go.")
            await engine().aquery("Go.")
            await Notes().aretrieve("Go.")

    roots = traced(main)
    assert len(roots) == 3
    assert all(span.metadata == {"plan": "pro"} for root in roots for span in root.walk())
