"""Calls whose bill is not simply their counts at the listed rates."""

from dataclasses import replace

import httpx
import pytest

import turntrace
from tests.transports.server import Answer, Server, plain
from tests.wire.samples import ANTHROPIC, CHAT, CONVERSE, SSE
from turntrace.adapter import Activation, end, start
from turntrace.model.calls import Request
from turntrace.records import Generation

PRICES = "[served-model]\ninput = 1\noutput = 2\n[embedder]\ninput = 1\n"
MILLION = 1_000_000


@pytest.fixture
def captured(tmp_path):
    (prices := tmp_path / "prices.toml").write_text(PRICES, encoding="utf-8")
    with turntrace.capture(prices=prices) as traces:
        yield traces


@pytest.fixture(scope="module")
def post():
    with Server() as server, httpx.Client(verify=False) as client:

        def answered_with(sample, answer):
            server.will(answer)
            client.post(server.url + sample.path, json=sample.request)

        yield answered_with


def numbers(captured):
    keys = [f"gen_ai.usage.{name}" for name in ("input_tokens", "output_tokens", "cost")]
    return [tuple(map(span.attributes.get, keys)) for span in captured.spans]


@pytest.mark.parametrize(
    ("details", "output", "cost"),
    [
        ({"category": "cyber"}, 0, 0),
        ({"category": None}, 0, 0),
        ({"category": "bio"}, 0, 1),
        ({"category": "cyber"}, MILLION, 3),
        ({"category": "brand_new"}, 0, None),
        (None, 0, None),
    ],
)
def test_a_refusal_costs_what_is_billed(captured, post, details, output, cost):
    ending = {"stop_reason": "refusal", "stop_details": details}
    usage = {"usage": {"input_tokens": MILLION, "output_tokens": output}}
    message = {"type": "message", "model": "served-model", "content": []} | usage
    events = [
        {"type": "message_start", "message": message},
        {"type": "message_delta", "delta": ending} | usage,
    ]
    post(ANTHROPIC, plain(message | ending))
    post(ANTHROPIC, Answer(ANTHROPIC.chunks(events), SSE))
    assert numbers(captured) == [(MILLION, output, cost)] * 2


@pytest.mark.parametrize(("place", "cost"), [("us", 3.3), ("global", 3)])
def test_inference_kept_in_the_us_costs_a_tenth_more(captured, post, place, cost):
    usage = {"input_tokens": MILLION, "output_tokens": MILLION, "inference_geo": place}
    post(ANTHROPIC, plain(ANTHROPIC.body | {"usage": usage}))
    assert numbers(captured) == [(MILLION, MILLION, pytest.approx(cost))]


def test_a_count_that_a_server_leaves_out_is_absent(captured, post):
    post(ANTHROPIC, plain(ANTHROPIC.body | {"usage": {"output_tokens": 5}}))
    post(CHAT, plain(CHAT.body | {"usage": {"prompt_tokens": 7}}))
    assert numbers(captured) == [(None, 5, None), (7, None, None)]


def test_a_count_left_out_of_record_usage_is_absent(captured):
    turntrace.record_usage("served-model", input_tokens=MILLION)
    turntrace.record_usage("served-model", output_tokens=5, cost=0.5)
    turntrace.record_usage("served-model", input_tokens=MILLION, output_tokens=0)
    turntrace.record_usage("embedder", input_tokens=MILLION)
    assert numbers(captured) == [(MILLION, None, None), (None, 5, 0.5), (MILLION, 0, 1), (MILLION, None, 1)]
    assert captured.spans[1].attributes["langfuse.observation.usage_details"] == '{"output":5}'


def test_an_application_profile_is_priced_as_the_model_that_the_sdk_names(captured, post):
    profile = replace(
        CONVERSE, path="/model/arn:aws:bedrock:us-east-1:1:application-inference-profile%2Fa1/converse"
    )
    reply = CONVERSE.body | {"usage": {"inputTokens": MILLION, "outputTokens": MILLION}}
    post(profile, plain(reply))
    stand_in = start(Generation(fallback=True, request=Request(model="served-model")))
    with Activation(stand_in):
        post(profile, plain(reply))
    end(stand_in)
    assert numbers(captured) == [(MILLION, MILLION, None), (MILLION, MILLION, 3)]
