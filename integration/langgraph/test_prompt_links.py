"""`langfuse_prompt` in a template's or a config's metadata links the call that it wrote."""

import asyncio

from langchain_core.language_models import FakeListChatModel
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate, PromptTemplate
from langchain_core.runnables import RunnableParallel
from langchain_openai import ChatOpenAI

import turntrace
from tests.support import Reply

FAKE = FakeListChatModel(responses=["Fine."])


def managed(name):
    return {"langfuse_prompt": {"name": name, "version": 1}}


def template(name):
    return ChatPromptTemplate([("user", name + " {input}")], metadata=managed(name))


def links(work):
    with turntrace.capture() as captured:
        work()
    calls = [span for span in captured.spans if span.name.startswith("chat")]
    return [span.attributes.get("langfuse.observation.prompt.name") for span in calls]


def test_each_template_of_a_chain_links_only_its_own_call(model):
    model.script = [Reply("One"), Reply("Two"), Reply("Three")]
    real, text = ChatOpenAI(model="gpt-4o-mini", base_url=f"{model.url}/v1", api_key="k"), StrOutputParser()
    chain = template("a") | real | text | template("b") | real.with_retry() | text | real
    assert links(lambda: chain.invoke("x")) == ["a", "b", None]


def test_every_way_to_call_a_chain():
    chain = template("a") | (lambda value: [*value.to_messages(), ("user", "more")]) | FAKE
    assert links(lambda: list(chain.stream("x"))) == ["a"]
    assert links(lambda: asyncio.run(chain.ainvoke("x"))) == ["a"]
    assert links(lambda: (template("a") | FAKE).batch(["x"] * 5)) == ["a"] * 5
    both = RunnableParallel(one=template("a") | FAKE, two=template("b") | FAKE)
    assert sorted(links(lambda: both.invoke("x"))) == ["a", "b"]


def test_a_template_that_is_rendered_apart_links_one_call():
    value = PromptTemplate.from_template("Say {x}").with_config(metadata=managed("a")).invoke
    assert links(lambda: (FAKE.invoke(value({"x": "hi"})), FAKE.invoke("Say hi"))) == ["a", None]


def test_a_config_links_every_call_that_no_template_does():
    chain = template("own") | FAKE | StrOutputParser() | FAKE
    assert links(lambda: chain.invoke("x", {"metadata": managed("all")})) == ["own", "all"]
    assert links(lambda: FAKE.invoke("x", {"metadata": managed("all")})) == ["all"]
