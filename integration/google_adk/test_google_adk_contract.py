from pathlib import Path

from integration.own_spans import assert_counted_once
from tests.contract.facts import Sdk
from tests.contract.suite import contract

SDK = Sdk(
    adapter="google-adk",
    app=Path(__file__).with_name("google_adk_app.py"),
    model="gemini-2.5-flash",
    api="gemini.generate",
    entry_points=("run_sync", "run_debug", "run_until_the_answer"),
    steps=["invoke_agent graph", "  *prepare", "  invoke_agent assistant", "    chat *"],
    lacks={"validation_retry": "an invalid structured answer is not asked for again"},
)
TestGoogleAdk = contract(SDK)


def test_a_call_is_counted_once_beside_the_sdks_own_spans(launch, model, otlp):
    assert_counted_once(SDK, launch, model, otlp, "ADK's built-in tracing")
