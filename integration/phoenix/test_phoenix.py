"""The example's trace, read back from a real Arize Phoenix."""

import json
from pathlib import Path
from urllib.request import Request, urlopen

import pytest

from integration import example_trace
from integration.servers import eventually, free_port, own_venv, serving, wait_for_port
from tests.support import Reply, ToolCall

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
PROJECT = "openinference.project.name=shop"
SERVICE = """
import os, sqlite3, fastapi, uvicorn
from agents import Agent, Runner, function_tool
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
trace.set_tracer_provider(provider)
@function_tool
def count_orders() -> str:
    return str(sqlite3.connect(":memory:").cursor().execute("SELECT 3").fetchall())
app = fastapi.FastAPI()
@app.post("/chat")
async def chat():
    server.should_exit = True
    facts = await Runner.run(Agent("researcher", model="gpt-5", tools=[count_orders]), "How many orders?")
    await Runner.run(Agent("writer", model="gpt-5"), facts.final_output)
    return {"data": format(trace.get_current_span().get_span_context().trace_id, "032x")}
server = uvicorn.Server(uvicorn.Config(app, port=int(os.environ["PORT"]), log_level="error"))
server.run()
"""


@pytest.fixture(scope="module")
def phoenix(tmp_path_factory):
    port, tmp_path = free_port(), tmp_path_factory.mktemp("phoenix")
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


@pytest.mark.timeout(900)
def test_phoenix_draws_a_request_as_one_tree_with_the_app_s_sql_under_its_tool(phoenix, launch, model):
    def all_spans():
        spans = read(f"{phoenix}/v1/projects/shop/spans")
        return len(spans) >= len(expected) + 2 and spans  # Two more are for sending the response.

    def tree(parent, depth=0):
        for span in sorted(spans, key=lambda each: each["start_time"]):
            if span["parent_id"] == parent and not span["name"].endswith("http send"):
                yield "  " * depth + span["name"]
                yield from tree(span["context"]["span_id"], depth + 1)

    expected = [
        "POST /chat",
        "  invoke_workflow POST /chat",
        "    invoke_agent researcher",
        "      chat gpt-5",
        "        execute_tool count_orders",
        "          SELECT",
        "      chat gpt-5",
        "    invoke_agent writer",
        "      chat gpt-5",
    ]
    model.script = [Reply(tool_calls=[ToolCall("count_orders")]), Reply("Three."), Reply("You have three.")]
    env = {"OTEL_EXPORTER_OTLP_ENDPOINT": phoenix, "OTEL_RESOURCE_ATTRIBUTES": PROJECT, "PORT": free_port()}
    service = launch.start(SERVICE, model, env=env)
    wait_for_port(env["PORT"])
    trace_id = read(f"http://127.0.0.1:{env['PORT']}/chat", {"prompt": "Hi"})
    launch.finish(service)
    spans = eventually(all_spans)
    assert list(tree(None)) == expected
    assert {span["context"]["trace_id"] for span in spans} == {trace_id}
