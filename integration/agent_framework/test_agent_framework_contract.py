from pathlib import Path

from integration.own_spans import assert_counted_once
from tests.contract.facts import Sdk
from tests.contract.suite import contract

SDK = Sdk(
    adapter="agent-framework",
    app=Path(__file__).with_name("agent_framework_app.py"),
    model="gpt-5-mini",
    api="openai.chat",
    entry_points=("run_with_messages", "run_to_the_final_response", "run_raw"),
    steps=["invoke_agent graph", "  *prepare", "  invoke_agent assistant", "    chat *"],
    lacks={
        "stream_across_tasks": "the SDK's own telemetry layer raises then, traced or not",
        "users": "a run takes no user id",
        "validation_retry": "an invalid structured answer is not asked for again",
    },
)
TestAgentFramework = contract(SDK)


def test_a_call_is_counted_once_beside_the_sdks_own_spans(launch, model, otlp):
    assert_counted_once(SDK, launch, model, otlp, "ENABLE_INSTRUMENTATION")
