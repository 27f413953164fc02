"""The example's trace, read back from a real MLflow."""

import json
import subprocess
from collections import Counter
from pathlib import Path
from urllib.request import urlopen

import pytest

from integration import example_trace
from integration.servers import eventually, free_port, own_venv, serving

QUIET = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
}
READ = """
import json, mlflow
(trace,) = mlflow.search_traces(locations=["0"], return_type="list")
info, calls = trace.info, trace.search_spans(span_type="CHAT_MODEL")
print(json.dumps({
    "kinds": [span.span_type for span in trace.data.spans],
    "usage": [span.get_attribute("mlflow.chat.tokenUsage") for span in calls],
    "cost": [span.get_attribute("mlflow.llm.cost")["total_cost"] for span in calls],
    "session": info.trace_metadata.get("mlflow.trace.session"),
    "shown": [info.request_preview, info.response_preview],
}))
"""


@pytest.mark.timeout(900)
def test_mlflow_has_the_spans_conversation_session_tokens_and_cost(launch, model, tmp_path):
    python, port = own_venv(Path(__file__).with_name("server.txt")), free_port()
    command = [python, "-m", "mlflow", "server", "--host", "127.0.0.1", "--port", port, "--workers", "1"]
    with serving([*command, "--backend-store-uri", "sqlite:///m.db"], port, tmp_path, **QUIET) as url:
        eventually(lambda: urlopen(f"{url}/health", timeout=60).read())
        example_trace.send(launch, model, url, OTEL_EXPORTER_OTLP_HEADERS="x-mlflow-experiment-id=0")
        env = launch.environment(MLFLOW_TRACKING_URI=url, **QUIET)
        trace = json.loads(subprocess.check_output([python, "-c", READ], env=env))
    assert Counter(trace["kinds"]) == {"AGENT": 2, "CHAT_MODEL": 5, "TOOL": 4}
    # Call by call: MLflow's total for a trace leaves out any call that is below another, as a subagent's is.
    assert sum(usage["input_tokens"] for usage in trace["usage"]) == example_trace.INPUT_TOKENS
    assert sum(usage["output_tokens"] for usage in trace["usage"]) == example_trace.OUTPUT_TOKENS
    assert sum(trace["cost"]) == pytest.approx(example_trace.COST)
    assert trace["session"] == "weekend-trip"
    assert "Lisbon or Oslo" in trace["shown"][0] and "Go to Lisbon" in trace["shown"][1]
