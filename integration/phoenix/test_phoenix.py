"""The example's trace, read back from a real Arize Phoenix."""

import json
from pathlib import Path
from urllib.request import Request, urlopen

import pytest

from integration import example_trace
from integration.servers import eventually, free_port, own_venv, serving
from tests.support import Reply

HERE = Path(__file__).parent
TOTALS = """
{projects(first: 1) {edges {node {
  costSummary {total {cost tokens}}
  sessions(first: 9) {edges {node {sessionId numTraces}}}
}}}}
"""
FILTERED = """
query($filter: String) {projects(first: 1) {edges {node {
  spans(first: 99, filterCondition: $filter) {edges {node {name}}}
}}}}
"""
LABELLED = """
from agents import Agent, RunConfig, Runner
for name, seats in (("free", 1), ("pro", 12)):
    config = RunConfig(trace_metadata={"plan": name, "seats": seats, "app.area": name, "paid": seats > 1})
    Runner.run_sync(Agent(name, model="gpt-5-mini"), "Go.", run_config=config)
"""


@pytest.fixture
def phoenix(tmp_path):
    port = free_port()
    with serving(
        [own_venv(HERE / "server.txt"), HERE / "serve.py"],
        port,
        tmp_path,
        PHOENIX_HOST="127.0.0.1",
        PHOENIX_PORT=port,
        PHOENIX_WORKING_DIR=tmp_path,
        PHOENIX_TELEMETRY_ENABLED="false",
        PHOENIX_ALLOW_EXTERNAL_RESOURCES="false",
        PHOENIX_DISABLE_AGENT_ASSISTANT="true",
    ) as url:
        yield url


def read(url, body=None):
    data = body and json.dumps(body).encode()
    with urlopen(Request(url, data, {"content-type": "application/json"}), timeout=60) as response:
        answer = json.load(response)
    assert "errors" not in answer, answer
    return answer["data"]


@pytest.mark.timeout(900)
def test_phoenix_has_the_tree_conversation_session_tokens_and_cost(phoenix, launch, model):
    def all_spans():
        spans = read(f"{phoenix}/v1/projects/default/spans")
        return len(spans) == example_trace.SPANS and spans

    def priced():
        project = read(f"{phoenix}/graphql", {"query": TOTALS})["projects"]["edges"][0]["node"]
        tokens = project["costSummary"]["total"]["tokens"]
        return tokens == example_trace.INPUT_TOKENS + example_trace.OUTPUT_TOKENS and project

    def kinds_under(parent):
        below = sorted((span for span in spans if span["parent_id"] == parent), key=lambda s: s["start_time"])
        return " ".join(f"{span['span_kind']}({kinds_under(span['context']['span_id'])})" for span in below)

    example_trace.send(launch, model, phoenix)
    spans = eventually(all_spans)
    assert kinds_under(None) == "AGENT(LLM(TOOL() TOOL()) LLM(TOOL(AGENT(LLM(TOOL()) LLM()))) LLM())"
    root = next(span for span in spans if span["parent_id"] is None)["attributes"]
    assert root["input.value"] == "Lisbon or Oslo this weekend?"
    assert root["output.value"].startswith("Go to Lisbon")
    calls = [span["attributes"] for span in spans if span["span_kind"] == "LLM"]
    assert all(any(key.startswith("llm.output_messages.0") for key in call) for call in calls)
    project = eventually(priced)
    assert project["costSummary"]["total"]["cost"] == pytest.approx(example_trace.COST)
    assert sum(call["gen_ai.usage.cost"] for call in calls) == pytest.approx(example_trace.COST)
    assert project["sessions"]["edges"] == [{"node": {"sessionId": "weekend-trip", "numTraces": 1}}]

    def named_by(condition):
        answer = read(f"{phoenix}/graphql", {"query": FILTERED, "variables": {"filter": condition}})
        return sorted(
            each["node"]["name"] for each in answer["projects"]["edges"][0]["node"]["spans"]["edges"]
        )

    # The server takes long to start, so its filters are tried here too.
    model.script = lambda request: Reply("Done.")
    launch(LABELLED, model, env={"OTEL_EXPORTER_OTLP_ENDPOINT": phoenix})
    eventually(lambda: len(named_by("metadata['seats'] > 0")) == 4)
    for condition in ("['plan'] == 'pro'", "['seats'] > 2", "['app.area'] == 'pro'", "['paid'] == True"):
        assert named_by(f"metadata{condition}") == ["chat gpt-5-mini", "invoke_agent pro"]
