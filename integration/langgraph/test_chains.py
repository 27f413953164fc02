"""Each outermost LangChain runnable or chain is one run, with the labels of its config."""

import copy
import re
import uuid
from typing import Generic, TypeVar

import pytest
from langchain_classic.agents import AgentExecutor, create_react_agent, create_tool_calling_agent
from langchain_classic.chains import LLMChain, RetrievalQA
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import HumanMessage, ToolMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate, MessagesPlaceholder, PromptTemplate
from langchain_core.runnables import (
    RouterRunnable,
    Runnable,
    RunnableBranch,
    RunnableLambda,
    RunnableParallel,
    RunnablePassthrough,
    RunnableSerializable,
    chain,
)
from langchain_core.tools import tool

import turntrace
from integration.in_process import calling
from integration.langgraph.langgraph_app import Almanac, asking
from integration.langgraph.test_langgraph import CHAT, add, agent_with, chat, rag_chain
from tests.support import Reply, outline

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

PROMPT = ChatPromptTemplate.from_template("About {question}")
QUESTION = {"question": "zqprompt"}
DOWN = Reply("Overloaded.", status=503)
METHODS = ["invoke", "ainvoke", "stream", "astream", "batch", "abatch", "astream_events"]


def call(runnable, method, given, config=None):
    result = getattr(runnable, method)([given] if "batch" in method else given, config)

    async def read():
        return [item async for item in result]

    return read() if method.startswith("astream") else list(result) if method == "stream" else result


def types_in(root):
    return [span.type for span in root.walk()]


def twice(given):
    return chat().invoke(chat().invoke(given["question"]).content)


class Twice(Runnable):
    def invoke(self, input, config=None):
        return self._call_with_config(twice, input, config)


def plain_subclass():
    class Plain(Runnable[dict, str]):
        def invoke(self, given, config=None):
            return twice(given)

    return Plain()


def streaming_subclass():
    class Streaming(RunnableSerializable):
        def invoke(self, input, config=None):
            return twice(input)

        async def astream(self, input, config=None, **options):
            yield await chat().ainvoke((await chat().ainvoke(input["question"])).content)

    return Streaming()


TWO_CALLS = {
    "plain subclass": plain_subclass,
    "lambda": lambda: chain(twice),
    "subclass": Twice,
    "parallel": lambda: RunnableParallel(joke=PROMPT | chat(), poem=PROMPT | chat()),
    "assign": lambda: RunnablePassthrough.assign(joke=PROMPT | chat(), poem=PROMPT | chat()),
    "branch": lambda: RunnableBranch((PROMPT | chat() | (lambda reply: False), twice), PROMPT | chat()),
    "tools": lambda: PROMPT | chat().bind_tools([add]) | StrOutputParser() | chat().bind_tools([add]),
}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("kind", TWO_CALLS)
def test_any_runnable_is_one_run(traced, kind, method):
    (root,) = traced(lambda: call(TWO_CALLS[kind](), method, QUESTION, {"run_name": "ask"}))
    assert outline(root) == ["invoke_agent ask", CHAT, CHAT]
    assert (root["input.value"], root.outcome) == ("zqprompt", "ok") and root["output.value"]


def test_a_subclass_that_streams_by_itself_is_one_run(traced):
    (root,) = traced(lambda: call(streaming_subclass(), "astream", QUESTION, {"run_name": "ask"}))
    assert outline(root) == ["invoke_agent ask", CHAT, CHAT]
    assert (root["input.value"], root.outcome) == ("zqprompt", "ok") and root["output.value"]


def test_a_subclass_keeps_the_hooks_of_its_other_bases():
    class Registered(Generic[TypeVar("Kind")]):
        def __init_subclass__(cls, key, **options):
            super().__init_subclass__(**options)
            cls.key = key

    with turntrace.capture() as captured:

        class Own(Runnable, Registered, key="own"):
            def invoke(self, input, config=None):
                return input

        assert (Own.key, copy.deepcopy(Own().invoke)(1)) == ("own", 1)
    assert Own().invoke(2) == 2
    assert len(captured.spans) == 1


def test_a_map_and_a_router_are_runs(traced):
    router = RouterRunnable({"ask": chain(twice)})
    mapped, routed = traced(
        lambda: [
            (PROMPT | chat()).map().invoke([QUESTION] * 2),
            router.invoke({"key": "ask", "input": QUESTION}),
        ]
    )
    assert types_in(mapped) == types_in(routed) == ["agent", "generation", "generation"]


@pytest.mark.parametrize("method", ["invoke", "ainvoke", "batch", "abatch"])
@pytest.mark.parametrize("kind", ["retry", "fallback"])
def test_retries_and_fallbacks_stay_inside_the_run(traced, model, kind, method):
    first = (PROMPT | chat().bind_tools([add])).with_config(run_name="ask")
    if kind == "retry":
        runnable = first.with_retry(wait_exponential_jitter=False)
    else:
        runnable = first.with_fallbacks([PROMPT | chat()])
    model.script = [DOWN, Reply("Fine.")]
    (root,) = traced(lambda: call(runnable, method, QUESTION))
    assert [span.outcome for span in root.walk()] == ["ok", "error", "ok"]
    assert (root.name, root["output.value"]) == ("invoke_agent ask", "Fine.")


@pytest.mark.parametrize("method", ["batch", "abatch"])
def test_each_input_of_a_batch_is_a_run_with_its_own_work_and_outcome(traced, method):
    def check(reply):
        if "zq2" in reply["question"]:
            raise KeyError("refused")
        return asking(reply["question"])

    steps = RunnableParallel(question=RunnablePassthrough(), answer=rag_chain()) | check | agent_with()
    runnable = steps.with_fallbacks([RunnableLambda(lambda question: 1 / 0)])
    questions = [f"zq{number}" for number in range(5)]
    configs = [{"metadata": {"user_id": each}} for each in questions]
    roots = traced(lambda: getattr(runnable, method)(questions, configs, return_exceptions=True))
    assert sorted(root["input.value"] for root in roots) == questions
    for root in roots:
        question = root["input.value"]
        last = [] if question == "zq2" else ["agent", "generation"]
        assert types_in(root) == ["agent", "retriever", "generation", *last]
        assert root.outcome == ("error" if question == "zq2" else "ok")
        assert {span["user.id"] for span in root.walk()} == {question}
        calls = [span for span in root.walk() if span.type == "generation"]
        assert all(question in each["gen_ai.input.messages"] for each in calls)


def test_a_batch_is_told_apart_in_a_model_that_has_its_own(traced):
    runnable = PROMPT | FakeListChatModel(responses=["One.", "Two."])
    roots = traced(lambda: runnable.batch([{"question": "a"}, {"question": "b"}]))
    assert [(root["output.value"], len(root.children)) for root in roots] == [("One.", 1), ("Two.", 1)]


def test_a_batch_that_raises_fails_each_run(traced):
    def main():
        with pytest.raises(KeyError):
            (PROMPT | chat()).batch([QUESTION, {}])

    assert [root["error.type"] for root in traced(main)] == ["KeyError"] * 2


def test_a_bare_model_call_stays_bare_and_a_template_is_nothing(traced):
    roots = traced(lambda: [chat().bind(stop=["."]).batch([PROMPT.invoke(QUESTION)] * 2)])
    assert [types_in(root) for root in roots] == [["generation"]] * 2


def test_the_turns_of_a_loop_around_a_prompt_and_a_model_stay_one_run(traced, model):
    def main():
        messages, prompt = [HumanMessage("Go.")], ChatPromptTemplate([MessagesPlaceholder("messages")])
        step = (prompt | chat().bind_tools([add])).with_retry().with_config(tags=["loop"])
        while (reply := step.invoke({"messages": messages})).tool_calls:
            messages += [reply, *map(add.invoke, reply.tool_calls)]

    model.script = [calling("add", a=1, b=2), Reply("3")]
    (root,) = traced(main)
    assert outline(root)[1:] == [CHAT, "    execute_tool add", CHAT]
    assert root["langfuse.trace.tags"] == ["loop"]


@pytest.mark.parametrize("method", ["invoke", "stream", "batch"])
@pytest.mark.parametrize("privacy", ["conversations", "full-debug"])
def test_a_chain_inside_a_loops_tool_stands_under_it(traced, model, otlp, privacy, method):
    def consult() -> str:
        """Ask an expert."""
        return str(call(PROMPT | chat() | StrOutputParser(), method, QUESTION))

    def main():
        messages = [HumanMessage("Go.")]
        while (reply := chat().bind_tools([consult]).invoke(messages)).tool_calls:
            messages += [reply, ToolMessage(consult(), tool_call_id=reply.tool_calls[0]["id"])]

    (root,) = traced(main, calling("consult"), "zqanswer", "Done.", privacy=privacy)
    assert types_in(root) == ["agent", "generation", "tool", "agent", "generation", "generation"]
    assert [each in otlp.raw for each in (b"zqprompt", b"zqanswer")] == [privacy == "full-debug"] * 2


def executor(*tools):
    prompt = ChatPromptTemplate([("user", "{input}"), MessagesPlaceholder("agent_scratchpad")])
    return AgentExecutor(agent=create_tool_calling_agent(chat(), tools, prompt), tools=tools)


@pytest.mark.parametrize("method", ["invoke", "ainvoke", "stream", "astream", "batch"])
def test_an_agent_executor_is_a_run_with_its_tools_under_their_calls(traced, model, method):
    model.script = [calling("add", a=1, b=2), calling("absent"), Reply("It is 3.")]
    (root,) = traced(lambda: call(executor(add), method, {"input": "Go."}))
    lines = [CHAT, "    execute_tool add", CHAT, "    execute_tool absent", CHAT]
    assert outline(root) == ["invoke_agent AgentExecutor", *lines]
    assert (root["input.value"], root["output.value"]) == ("Go.", "It is 3.")
    assert [span.outcome for span in root.walk() if span.type == "tool"] == ["ok", "error"]


def test_a_classic_agents_tool_io_is_not_conversation(traced, model, otlp):
    @tool(return_direct=True)
    def read(path: str) -> str:
        """Read."""
        return "zqresult"

    prompt = PromptTemplate.from_template("{tools} {tool_names} {input} {agent_scratchpad}")
    agent = AgentExecutor(agent=create_react_agent(chat(), [read], prompt), tools=[read])
    model.script = [Reply("Action: read\nAction Input: zqargument")]
    (root,) = traced(lambda: agent.invoke({"input": "Go."}), privacy="conversations")
    assert types_in(root) == ["agent", "generation", "tool"]
    assert b"zqresult" not in otlp.raw and b"zqargument" not in otlp.raw


@pytest.mark.parametrize("method", ["invoke", "stream"])
def test_a_tools_result_that_a_runnable_hands_on_is_not_conversation(traced, otlp, method):
    @tool
    def read(path: str) -> str:
        """Read."""
        return "zqresult"

    def main():
        call(read.with_retry(), method, {"path": "zqargument"})
        call(chain(lambda question: read.invoke("notes")), method, "Go.")

    (root,) = traced(main, privacy="conversations")
    assert types_in(root) == ["agent", "tool"] and not re.search(rb"zq[a-z]{3}", otlp.raw)


def test_classic_chains_are_runs_and_their_documents_are_no_prompt(traced, model, otlp):
    def main():
        LLMChain(llm=chat(), prompt=PROMPT, tags=["old"]).run("Why?")
        qa = RetrievalQA.from_chain_type(chat(), retriever=Almanac(), return_source_documents=True)
        qa.invoke("How?")

    model.script = [Reply("So."), Reply("Thus.")]
    plain, qa = traced(main, privacy="conversations")
    assert (outline(plain), plain["langfuse.trace.tags"]) == (["invoke_agent LLMChain", CHAT], ["old"])
    assert (qa.name, types_in(qa)) == ("invoke_agent RetrievalQA", ["agent", "retriever", "generation"])
    sides = [(root["input.value"], root["output.value"]) for root in (plain, qa)]
    assert sides == [("Why?", "So."), ("How?", "Thus.")] and b"dry in May" not in otlp.raw


@pytest.mark.parametrize(
    "start",
    [
        lambda config: agent_with().invoke(asking("Go."), config),
        lambda config: agent_with().with_config(config).ainvoke(asking("Go.")),
        lambda config: rag_chain().with_config(config).invoke("Go."),
        lambda config: rag_chain().batch(["Go."], config),
        lambda config: list(rag_chain().stream("Go.", config)),
        lambda config: chat().bind(stop=["."]).invoke("Go.", config),
        lambda config: list(chat().stream("Go.", config)),
        lambda config: Almanac().invoke("Go.", config),
    ],
    ids=["graph", "bound", "chain", "batch", "chain-stream", "model", "model-stream", "retriever"],
)
def test_tags_and_metadata_label_every_span_and_nothing_else_in_the_config_does(traced, otlp, start):
    order = uuid.UUID(int=7)
    config = {
        "tags": ["checkout"],
        "metadata": {"plan": "pro", "seats": 3, "order": order, "client": object(), "api_key": "zqsecret9"},
        "configurable": {"thread_id": "7", "model": "zqmodel", "database": "zqdatabase"},
        "region": "zqregion",
    }
    (root,) = traced(lambda: start(config), privacy="metadata-only")
    for span in root.walk():
        found = span.metadata
        assert span["langfuse.trace.tags"] == ["checkout"] and found.pop("api_key")
        assert found == {"plan": "pro", "seats": "3", "order": str(order)}
    assert not re.search(rb"zq[a-z]{3}", otlp.raw)


def test_a_model_in_a_chain_adds_its_own_labels(traced):
    inner = chat(tags=["small"]).with_config(metadata={"langfuse_tags": ["draft"], "stage": "one"})
    (root,) = traced(lambda: (PROMPT | inner).invoke(QUESTION, {"tags": ["checkout"]}))
    (generation,) = root.children
    assert (root["langfuse.trace.tags"], root.metadata) == (["checkout"], {})
    assert generation["langfuse.trace.tags"] == ["checkout", "draft", "small"]
    assert generation.metadata == {"stage": "one"}


def test_the_sdks_tags_are_added_to_those_of_a_context(traced):
    def main():
        with turntrace.context(tags=["mine"], metadata={"plan": "team"}):
            (PROMPT | chat()).invoke(QUESTION, {"tags": ["checkout"], "metadata": {"plan": "pro"}})

    (root,) = traced(main)
    for span in root.walk():
        assert (span["langfuse.trace.tags"], span.metadata) == (["mine", "checkout"], {"plan": "team"})
