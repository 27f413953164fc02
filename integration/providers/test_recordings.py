"""Every recorded exchange, replayed through the real clients under opentelemetry-instrument."""

from pathlib import Path

import pytest

from integration.providers import exchanges
from tests.support import Launcher, OtlpReceiver
from tests.transports.checks import generations, outcome, tokens
from tests.transports.server import Answer, Server
from turntrace import wire

EXCHANGES = exchanges.load()
PAUSE = 0.03


def answer_to(exchange):
    pieces, first = exchanges.pieces_of(exchange), exchange["first_content_event"]
    if first is not None:
        pieces.insert(first, PAUSE)
    return Answer(pieces, exchange["content_type"], exchange["status"], chunked=exchange["stream"])


def fails(exchange):
    return exchange["status"] >= 400 or "error-in-body" in exchange["tags"]


@pytest.fixture(scope="module", params=["metadata-only", "full-debug"])
def replayed(request, tmp_path_factory):
    with Server() as server, OtlpReceiver() as otlp, Launcher(tmp_path_factory.mktemp("replay")) as launch:
        server.will(*map(answer_to, EXCHANGES))
        program, env = Path(__file__).with_name("replaying.py"), {"TURNTRACE_PRIVACY": request.param}
        done = launch(program, otlp, args=[exchanges.RECORDINGS, server.url], env=env)
        assert not server.answers, done.stdout
        raised = dict(line.split() for line in done.stdout.splitlines())
        assert sorted(raised) == sorted(each["id"] for each in EXCHANGES if fails(each)), raised
        return dict(zip((each["id"] for each in EXCHANGES), generations(otlp.spans), strict=True))


def test_each_exchange_is_one_generation_with_the_expected_numbers(replayed):
    wrong = {}
    for exchange in EXCHANGES:
        span, expect = replayed[exchange["id"]], exchange["expect"]
        counted = expect["input"] is not None
        # Azure's copy of xAI's cost field is always 0, which is no price.
        cost = None if exchange["host"].endswith("azure.com") else expect["reported_cost"]
        provided = span.get("turntrace.cost.source") == "provided"
        pairs = {
            "api": (span["turntrace.api"], exchange["api"]),
            "outcome": (outcome(span), "error" if fails(exchange) else "ok"),
            "model": (span.get("gen_ai.response.model"), expect["response_model"]),
            "id": (span.get("gen_ai.response.id"), expect["response_id"]),
            "finish": (span.get("gen_ai.response.finish_reasons", [None])[0], expect["finish_reason"]),
            "tokens": (
                tokens(span),
                tuple(expect[name] for name in ("input", "cache_read", "cache_write", "output"))
                if counted
                else None,
            ),
            "1h": (span.get("turntrace.usage.cache_write_1h", 0), expect["cache_write_1h"] or 0),
            "reasoning": (span.get("gen_ai.usage.reasoning.output_tokens", 0), expect["reasoning"] or 0),
            "cost": (span["gen_ai.usage.cost"] if provided else None, cost and pytest.approx(cost)),
            "waited": (
                span.get("turntrace.time_to_first_token", 0) >= PAUSE,
                exchange["first_content_event"] is not None,
            ),
        }
        wrong |= {(exchange["id"], name): pair for name, pair in pairs.items() if pair[0] != pair[1]}
        assert exchange["request"].get("model", "") in span.name
    assert wrong == {}


@pytest.mark.parametrize("content", [False, True])
def test_the_first_token_is_the_recorded_event_and_the_tool_calls_are_kept(content):
    for exchange in EXCHANGES:
        pieces, first = exchanges.pieces_of(exchange), exchange["first_content_event"]
        reader = wire.reply_reader(exchange["api"], exchange["content_type"], exchange["status"], content)
        reader.feed(pieces, range(1, len(pieces) + 1))
        reply = reader.finish()
        assert reply.first_content_ns == (0 if first is None else first + 1), exchange["id"]
        assert [call.id for call in reply.tool_calls if call.id] == exchange["expect"]["tool_call_ids"]
