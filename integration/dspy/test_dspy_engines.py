"""DSPy's own HTTP client, and its other engines."""

import asyncio
import os

import dspy
import pytest

import turntrace
from integration.dspy.dspy_app import language_model
from tests.support import Reply, Usage

ANSWER = "<answer> Sunny. </answer>"


pytestmark = pytest.mark.usefixtures("tracing")


def calls_in(otlp):
    turntrace.flush(30)
    return [span for span in otlp.spans if span.type == "generation"]


def ask(lm, how="sync"):
    program = dspy.Predict("question -> answer")

    async def streamed():
        events = dspy.streamify(program, is_async_program=how == "async stream")(question="Weather?", lm=lm)
        return [event async for event in events][-1]

    if how == "sync":
        return program(question="Weather?", lm=lm).answer
    return asyncio.run(program.acall(question="Weather?", lm=lm) if how == "async" else streamed()).answer


@pytest.mark.parametrize("how", ["sync", "async", "stream", "async stream"])
@pytest.mark.parametrize("api", ["openai.chat", "openai.responses", "anthropic.messages", "gemini"])
def test_a_call_is_counted_once(model, otlp, api, how):
    model.script = [Reply(ANSWER, usage=Usage(input=123, output=45), gzip="stream" not in how)]
    if api.startswith("openai"):
        lm = language_model("gpt-4o-mini", model_type=api.removeprefix("openai."))
    else:
        name = "gemini/gemini-2.5-flash" if api == "gemini" else "anthropic/claude-haiku-4-5"
        base = model.url + ("/v1beta" if api == "gemini" else "/v1")
        lm = dspy.LM(name, api_base=base, api_key="unused", cache=False, num_retries=0)
    assert ask(lm, how) == "Sunny."
    assert model.requests[0].headers["user-agent"].startswith("lm15")
    (call,) = calls_in(otlp)
    assert (call["turntrace.api"].partition(".")[0], call.outcome) == (api.partition(".")[0], "ok")
    assert (call["gen_ai.usage.input_tokens"], call["gen_ai.usage.output_tokens"]) == (123, 45)
    assert ("turntrace.time_to_first_token" in call) == ("stream" in how)
    assert call.parent.name == "invoke_agent Predict"


def test_a_call_through_litellm_is_counted_once(model, otlp):
    model.script = [Reply(ANSWER)]
    ask(language_model("gpt-4o-mini", engine="litellm"))
    assert [call["gen_ai.usage.input_tokens"] for call in calls_in(otlp)] == [100]


@pytest.mark.parametrize("how", ["sync", "async"])
def test_retries_are_one_call(model, otlp, how):
    model.script = [Reply("Slow down.", status=429, headers={"retry-after": "0"}), Reply(ANSWER)]
    ask(language_model("gpt-4o-mini", num_retries=2), how)
    (call,) = calls_in(otlp)
    assert (call.outcome, call["gen_ai.usage.input_tokens"], len(model.requests)) == ("ok", 100, 2)


@pytest.mark.parametrize("how", ["sync", "async", "stream", "async stream"])
def test_a_reply_that_is_cut_off_fails_its_call(model, otlp, how):
    model.script = [Reply(ANSWER, cut_after=1)]
    with pytest.raises(dspy.LMError):
        ask(language_model("gpt-4o-mini"), how)
    assert [call.outcome for call in calls_in(otlp)] == ["error"]


def test_an_answer_from_the_cache_is_no_call(model, otlp, monkeypatch):
    memory_only = dspy.clients.cache.Cache(False, True, os.environ["HOME"])
    monkeypatch.setattr(dspy, "cache", memory_only)
    model.script = [Reply(ANSWER)]
    lm = language_model("gpt-4o-mini", cache=True)
    assert ask(lm) == ask(lm)
    assert (len(calls_in(otlp)), len(otlp.roots)) == (1, 2)
