"""What instructor has beyond the contract."""

import json

import instructor
import pytest
from anthropic import Anthropic
from openai import AsyncOpenAI, OpenAI

from integration.in_process import calling
from integration.instructor.instructor_app import Weather
from tests.support import Reply, outline

RUN, CHAT = "invoke_agent Weather", "  chat gpt-5-mini"
OSLO, INVALID = {"city": "Oslo", "degrees": 9}, {"city": "Oslo", "degrees": "zqwarm"}
Mode = instructor.Mode


def request(**options):
    messages = [{"role": "user", "content": "Weather?"}]
    return {
        "model": "gpt-5-mini",
        "messages": messages,
        "response_model": Weather,
        "max_retries": 2,
    } | options


def answer(mode, value):
    return calling("Weather", **value) if "TOOLS" in mode.name else Reply(json.dumps(value))


@pytest.mark.parametrize("mode", [Mode.TOOLS, Mode.JSON, Mode.MD_JSON, Mode.RESPONSES_TOOLS])
def test_a_call_is_a_run_with_its_retries_and_no_tool(traced, mode):
    client = instructor.from_openai(OpenAI(), mode=mode)
    (root,) = traced(
        lambda: client.create(**request()), answer(mode, INVALID), answer(mode, OSLO), privacy="conversations"
    )
    assert (outline(root), root.outcome) == ([RUN, CHAT, CHAT], "ok")
    assert (root["input.value"], root.json("output.value")) == ("Weather?", OSLO)


def test_a_call_to_anthropic_is_a_run(traced):
    client = instructor.from_anthropic(Anthropic())
    replies = calling("Weather", **INVALID), calling("Weather", **OSLO)
    (root,) = traced(lambda: client.create(**request(max_tokens=99)), *replies, privacy="conversations")
    assert (outline(root), root["input.value"]) == ([RUN, CHAT, CHAT], "Weather?")


def test_a_rejected_answer_is_no_prompt_and_the_last_one_fails_the_run(traced, otlp):
    def main():
        with pytest.raises(Exception, match="validation error"):
            instructor.from_openai(OpenAI(), mode=Mode.JSON).create(**request())

    (root,) = traced(main, *[answer(Mode.JSON, INVALID)] * 3, privacy="prompts-only")
    assert (root["error.type"], root["input.value"]) == ("InstructorRetryException", "Weather?")
    assert b"zqwarm" not in otlp.raw


def test_a_call_without_a_response_model_stays_bare(traced):
    client = instructor.from_openai(OpenAI())
    roots = traced(
        lambda: client.create(**request(response_model=None)), Reply("Sunny."), privacy="conversations"
    )
    assert outline(*roots) == [CHAT.strip()]


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("method", ["create_partial", "create_iterable"])
def test_a_run_lasts_while_its_stream_is_read(traced, method, is_async):
    seen = []

    async def main():
        with OpenAI() as plain:
            async with AsyncOpenAI() as other:
                stream = getattr(instructor.from_openai(other if is_async else plain), method)(**request())
                seen.extend([item async for item in stream] if is_async else stream)

    is_partial = method == "create_partial"
    reply = calling("PartialWeather", **OSLO) if is_partial else calling("IterableWeather", tasks=[OSLO] * 2)
    (root,) = traced(main, reply, privacy="conversations")
    assert seen[-1].model_dump() == OSLO
    assert outline(root) == [RUN, CHAT] and {span.outcome for span in root.walk()} == {"ok"}
    assert root.json("output.value") == (OSLO if is_partial else [OSLO] * 2)
