"""A known format at a path that does not name it. The request and the reply must both have its shape."""

import httpx
import pytest
import requests

from tests.transports.checks import assert_whole, outcome, the_call
from tests.transports.clients import NO_CERTIFICATES
from tests.transports.server import plain, refusal, streamed
from tests.wire.samples import ANTHROPIC, CHAT, GEMINI, RESPONSES
from turntrace.transports.bodies import may_ask_a_model

HOSTED = [
    "/endpoints/e/invocations",
    "/serving-endpoints/e/invocations",
    "/v1/projects/p/locations/l/publishers/mistralai/models/e:rawPredict",
]


def _post_with_httpx(url, json):
    with httpx.stream("POST", url, json=json, verify=NO_CERTIFICATES) as response:
        response.read()


@pytest.mark.parametrize("post", [_post_with_httpx, requests.post])
@pytest.mark.parametrize("sample", [CHAT, RESPONSES, ANTHROPIC, GEMINI], ids=lambda sample: sample.api)
def test_a_gateway_at_its_own_path(server, captured, post, sample):
    server.will(plain(sample.body))
    post(f"{server.url}/llm/ask", json=sample.request)
    assert_whole(the_call(captured), sample, streamed=False)


@pytest.mark.parametrize("path", [*HOSTED, "/v1/chat", "/v2/chat", "/api/chat", "/ask"])
def test_a_compressed_stream(server, captured, path):
    server.will(streamed(CHAT, gzip=True))
    _post_with_httpx(server.url + path, CHAT.request | {"stream": True})
    assert_whole(the_call(captured), CHAT, streamed=True)


@pytest.mark.parametrize("path", HOSTED)
def test_a_failure_counts_at_a_hosts_own_route_which_names_the_model(server, captured, path):
    server.will(refusal(429))
    _post_with_httpx(server.url + path, {"messages": CHAT.request["messages"]})
    assert (the_call(captured).name, outcome(the_call(captured))) == ("chat e", "error")


@pytest.mark.parametrize(
    ("body", "answer"),
    [
        (CHAT.request, plain({"answer": "Yes"})),
        (CHAT.request, plain({"poll": {"choices": ["Yes"]}})),
        (CHAT.request, refusal(500)),
        ({"log": CHAT.request}, plain(CHAT.body)),
        ({"id": 7}, plain(CHAT.body)),
    ],
)
def test_one_known_shape_is_not_enough(server, captured, body, answer):
    server.will(answer)
    _post_with_httpx(f"{server.url}/ask", body)
    assert not captured.spans


@pytest.mark.parametrize("body", [b"", None, b'{"model": "Corolla"}', '{"messages": ["Hi"]}', {"input": 1}])
def test_an_ordinary_post_is_dismissed_at_a_glance(body):
    assert not may_ask_a_model(body)
