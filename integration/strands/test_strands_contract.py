from pathlib import Path

from integration.own_spans import assert_counted_once
from tests.contract.facts import Sdk
from tests.contract.suite import contract

SDK = Sdk(
    adapter="strands",
    app=Path(__file__).with_name("strands_app.py"),
    model="gpt-5-mini",
    api="openai.chat",
    entry_points=("run_sync", "run_with_messages"),
    steps=["invoke_agent graph", "  *prepare", "  invoke_agent assistant", "    chat *"],
    lacks={"handoff": "a swarm's member finishes its own run, and the next one starts another"},
)
TestStrands = contract(SDK)


def test_a_call_is_counted_once_beside_the_sdks_own_spans(launch, model, otlp):
    assert_counted_once(SDK, launch, model, otlp, "STRANDS_OTEL_DISABLED")
