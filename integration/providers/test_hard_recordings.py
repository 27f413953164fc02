"""Recorded exchanges that were once read or priced wrongly, each sent as if to its own host."""

import json

import httpx
import pytest

import turntrace
from integration.providers import exchanges
from tests.transports.checks import the_call, tokens
from tests.transports.server import Answer, Server

HARD = exchanges.load(exchanges.HARD) if exchanges.HARD.exists() else []


class ToLoopback(httpx.HTTPTransport):
    def __init__(self, url):
        super().__init__(verify=False)
        self.url = url

    def handle_request(self, request):
        local = httpx.Request("POST", self.url + request.url.raw_path.decode(), content=request.read())
        return super().handle_request(local)


@pytest.mark.parametrize("privacy", ["metadata-only", "full-debug"])
def test_each_has_the_expected_counts_and_a_cost_that_is_right_flagged_or_absent(privacy):
    with Server() as server, httpx.Client(transport=ToLoopback(server.url)) as client:
        for exchange in HARD:
            headers = exchange.get("response_headers") or {}
            server.will(Answer(exchanges.pieces_of(exchange), exchange["content_type"], headers=headers))
            with turntrace.capture(privacy=privacy) as captured:
                client.post(f"https://{exchange['host']}{exchange['path']}", json=exchange["request"])
            span, expect = the_call(captured), exchange["expect"]
            check(span, expect, exchange["id"])
            if privacy == "full-debug" and expect.get("text"):
                (message,) = json.loads(span.attributes["gen_ai.output.messages"])
                assert message["parts"][0]["content"] == expect["text"]


def check(span, expect, name):
    found = span.attributes
    counts = tuple(expect[bucket] for bucket in ("input", "cache_read", "cache_write", "output"))
    assert tokens(span) == (None if expect["input"] is None else counts), name
    assert found.get("gen_ai.usage.reasoning.output_tokens", 0) == (expect["reasoning"] or 0), name
    assert found.get("gen_ai.response.finish_reasons", [None])[0] == expect["finish_reason"], name
    assert found.get("gen_ai.response.model") == expect["response_model"], name
    assert found["turntrace.outcome"] == "ok", name
    assert found.get("gen_ai.response.id") == (expect["response_id"] or found.get("gen_ai.response.id")), name
    cost = found.get("gen_ai.usage.cost")
    if expect["reported_cost"] is not None:
        assert (cost, found["turntrace.cost.source"]) == (
            pytest.approx(expect["reported_cost"]),
            "provided",
        ), name
    elif cost is not None:
        assert cost == pytest.approx(expect.get("list_cost") or cost), name
        assert "turntrace.cost.excludes" in found or not expect.get("must_flag_missing_fee"), name
