"""Beside another tracer, a backend's total for a trace is what the provider billed."""

import json

import pytest

PROVIDER = """
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(ENDPOINT)))
trace.set_tracer_provider(provider)
"""
OPENAI = """
import asyncio, openai
options = {"model": "gpt-4o", "messages": [{"role": "user", "content": "Hi"}]}
openai.OpenAI().chat.completions.create(**options)
async def main():
    usage = {"stream": True, "stream_options": {"include_usage": True}}
    async for _ in await openai.AsyncOpenAI().chat.completions.create(**options, **usage): pass
asyncio.run(main())
"""
ANTHROPIC = """
import anthropic
options = {"model": "claude-sonnet-4-5", "max_tokens": 9, "messages": [{"role": "user", "content": "Hi"}]}
anthropic.Anthropic().messages.create(**options)
with anthropic.Anthropic().messages.stream(**options) as stream:
    stream.until_done()
"""
LANGCHAIN = """
import asyncio
from langchain_openai import ChatOpenAI
chat = ChatOpenAI(model="gpt-4o")
chat.invoke("Hi", {"callbacks": callbacks})
asyncio.run(chat.ainvoke("Hi", {"callbacks": callbacks}))
"""
UNTRACED_BY_THEM = """
import httpx, os
body = {"model": "by-hand", "messages": [{"role": "user", "content": "Hi"}]}
httpx.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=body)
"""
LANGFUSE = "import langfuse; langfuse.Langfuse()\n"
OPENINFERENCE = (
    "from openinference.instrumentation.{} import {}Instrumentor as I; I().instrument(); callbacks = []"
)
SUMMED = ("gen_ai.usage.output_tokens", "llm.token_count.completion", "langfuse.observation.usage_details")


def run(launch, program, *servers, endpoint=None, **env):
    source = f"ENDPOINT = {endpoint!r}\n{program}{UNTRACED_BY_THEM}"
    return launch(source, *servers, how="enabled", env={"ANTHROPIC_OPEN_TELEMETRY": None, **env})


def counted(backend):
    return [span for span in backend.spans if any(key in span for key in SUMMED)]


def assert_counted_once(backend, done, off_switch):
    assert len(counted(backend)) == 3
    aside = [span for span in backend.spans if "turntrace.usage.output_tokens" in span]
    assert [span["turntrace.usage.output_tokens"] for span in aside] == [20, 20]
    assert all(span["turntrace.usage.cost"] > 0 and "gen_ai.usage.cost" not in span for span in aside)
    assert backend.one("chat by-hand")["gen_ai.usage.output_tokens"] == 20
    assert done.stderr.count("turntrace:") == 1
    assert off_switch in done.stderr


@pytest.mark.parametrize("destination", ["otlp", "app"])
@pytest.mark.parametrize(
    ("program", "off_switch"),
    [
        (ANTHROPIC, "ANTHROPIC_OPEN_TELEMETRY"),
        (OPENINFERENCE.format("openai", "OpenAI") + OPENAI, "OpenInference"),
        (OPENINFERENCE.format("langchain", "LangChain") + LANGCHAIN, "OpenInference"),
    ],
    ids=["anthropic", "openinference-openai", "openinference-langchain"],
)
def test_a_tracer_that_sends_to_the_same_place(launch, model, otlp, program, off_switch, destination):
    done = run(launch, PROVIDER + program, model, otlp, TURNTRACE_DESTINATIONS=destination)
    assert_counted_once(otlp, done, off_switch)


@pytest.mark.parametrize(
    "program",
    [
        "import langfuse.openai" + OPENAI,
        "from langfuse.langchain import CallbackHandler; callbacks = [CallbackHandler()]" + LANGCHAIN,
    ],
    ids=["drop-in", "langchain-handler"],
)
def test_langfuse_s_own_wrappers_count_at_langfuse_and_we_do_elsewhere(
    launch, model, otlp, langfuse, program
):
    done = run(launch, LANGFUSE + program, model, otlp, langfuse)
    langfuse.violations.clear()  # Its own SDK may send what we must not.
    assert_counted_once(langfuse, done, "langfuse.openai")
    assert len(counted(otlp)) == len(otlp.spans) == 3


def test_a_tracer_that_sends_elsewhere_changes_nothing(launch, model, otlp):
    with type(otlp)() as theirs:
        done = run(launch, PROVIDER + ANTHROPIC, model, otlp, endpoint=theirs.url + "/v1/traces")
        assert len(counted(theirs)) == 2
    assert len(counted(otlp)) == len(otlp.spans) == 3
    assert done.stderr == ""


def test_our_spans_nest_under_observe_and_take_its_propagated_attributes(launch, model, langfuse):
    program = f"""
@langfuse.observe(name="request")
def request():
    with langfuse.propagate_attributes(session_id="s", user_id="u", tags=["a"], metadata={{"k": "v"}}):
        exec({OPENAI!r}, {{}})
request()
"""
    run(launch, LANGFUSE + program, model, langfuse)
    langfuse.violations.clear()
    calls = langfuse.one("request").children
    assert len(calls) == 2
    for call in calls:
        assert (call["session.id"], call["user.id"], list(call["langfuse.trace.tags"])) == ("s", "u", ["a"])
        assert call["langfuse.trace.metadata.k"] == call.parent["langfuse.trace.metadata.k"]
        assert json.loads(call["langfuse.observation.usage_details"])["output"] == 20
