"""The GenAI conventions' lesser attributes, in each format's own spelling."""

import base64
import json

import httpx
import pytest

import turntrace
from tests.transports.checks import the_call
from tests.transports.server import Server, plain
from tests.wire.samples import ANTHROPIC, CHAT, CONVERSE, GEMINI, RESPONSES, encoded
from turntrace import wire
from turntrace.accounting.providers import provider_name


@pytest.fixture(scope="module")
def call():
    with Server() as server, httpx.Client(verify=False) as client:

        def attributes(path, request, body, privacy="metadata-only", **options):
            server.will(plain(body, **options))
            with turntrace.capture(privacy=privacy) as captured:
                client.post(server.url + path, json=request)
            return the_call(captured).attributes

        yield attributes


@pytest.mark.parametrize(
    ("sample", "options"),
    [
        (CHAT, {"response_format": {"type": "json_object"}, "stop": "END"}),
        (ANTHROPIC, {"output_config": {"format": {"type": "json_schema"}}, "stop_sequences": ["END"]}),
        (GEMINI, {"generationConfig": {"responseMimeType": "application/json", "stopSequences": ["END"]}}),
        (CONVERSE, {"outputConfig": {"textFormat": {}}, "inferenceConfig": {"stopSequences": ["END"]}}),
    ],
)
def test_the_output_type_is_always_sent_and_stop_sequences_are_content(call, sample, options):
    hidden = call(sample.path, sample.request | options, sample.body)
    assert hidden["gen_ai.output.type"] == "json"
    assert "END" not in map(str, hidden.values()) and "gen_ai.request.stop_sequences" not in hidden
    shown = call(sample.path, sample.request | options, sample.body, "conversations")
    assert list(shown["gen_ai.request.stop_sequences"]) == ["END"]


@pytest.mark.parametrize(
    ("path", "request_body", "body"),
    [
        ("/v1/embeddings", {"model": "m", "input": "a"}, {"data": [{"embedding": [0.1, -2e-3, 3]}] * 2}),
        (
            "/v1/embeddings",
            {"model": "m", "input": "a"},
            {"data": [{"object": "embedding", "embedding": base64.b64encode(bytes(12)).decode()}]},
        ),
        ("/v1beta/models/m:embedContent", {"content": {"parts": []}}, {"embedding": {"values": [-1, 2, 3]}}),
        ("/api/embed", {"model": "m", "input": "a"}, {"model": "m", "embeddings": [[1, 2, 3], [4, 5, 6]]}),
    ],
)
def test_an_embedding_has_the_size_of_its_vector(call, path, request_body, body):
    assert call(path, request_body, body)["gen_ai.embeddings.dimension.count"] == 3


def test_built_in_tools_keep_their_type_and_the_tier_is_named(call):
    tools = [{"type": "web_search"}, {"type": "function", "name": "look"}]
    request = RESPONSES.request | {"tools": tools, "service_tier": "flex"}
    found = call(RESPONSES.path, request, RESPONSES.body | {"service_tier": "default"}, "full-debug")
    assert [tool["type"] for tool in json.loads(found["gen_ai.tool.definitions"])] == [
        "web_search",
        "function",
    ]
    assert (found["openai.request.service_tier"], found["openai.response.service_tier"]) == (
        "flex",
        "default",
    )


def test_a_cost_in_a_header_is_provided(call):
    found = call(CHAT.path, CHAT.request, CHAT.body, headers={"x-litellm-response-cost": "0.0042"})
    assert (found["gen_ai.usage.cost"], found["turntrace.cost.source"]) == (0.0042, "provided")


@pytest.mark.parametrize(
    ("given", "host", "name"),
    [
        (None, "api.venice.ai", "venice"),
        (None, "dashscope-intl.aliyuncs.com", "alibaba_cloud"),
        ("openai", "api.groq.com", "groq"),
        (None, "notvenice.ai", "openai"),
    ],
)
def test_the_provider_is_whoever_has_the_host(given, host, name):
    assert provider_name(given, host, "openai.chat") == name


def read(api, body, content):
    reader = wire.reply_reader(api, "application/json", 200, content)
    reader.feed([encoded(body)], [0])
    return reader.finish()


@pytest.mark.parametrize("content", [False, True])
def test_a_refusal_that_ends_as_usual_is_known(content):
    choice = {"message": {"refusal": "No."}, "finish_reason": "stop"}
    assert read("openai.chat", {"choices": [choice]}, content).refused
    item = {"type": "message", "content": [{"type": "refusal", "refusal": "No."}]}
    assert read("openai.responses", {"output": [item], "status": "completed"}, content).refused
    assert not any(read(each.api, each.body, content).refused for each in (CHAT, RESPONSES))


@pytest.mark.parametrize(("vertex", "reason"), [({"createTime": "2026"}, "BLOCKLIST"), ({}, "LANGUAGE")])
def test_numeric_enums_are_named(vertex, reason):
    counts = {
        "promptTokenCount": 9,
        "trafficType": 1,
        "promptTokensDetails": [{"modality": 4, "tokenCount": 5}],
    }
    reply = read(
        "gemini.generate", vertex | {"candidates": [{"finishReason": 6}], "usageMetadata": counts}, False
    )
    assert (reply.finish_reasons, reply.usage.input_audio, reply.service_tier) == ([reason], 5, None)
