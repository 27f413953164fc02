"""Under the real `opentelemetry-distro`, which sets a tracer provider and defaults to gRPC."""

import json
import sysconfig
import venv
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import pytest
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2, trace_service_pb2_grpc

from tests.support import Reply, ToolCall, outline
from tests.support.spans import linked, spans_of

LOOP = """
import httpx, os
def ask(*messages):
    body = {"model": "gpt-5", "messages": messages, "tools": [{"function": {"name": "weather"}}]}
    reply = httpx.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=body)
    return reply.json()["choices"][0]["message"]
def answer():
    call = ask(prompt := {"role": "user", "content": "Hi"})
    ask(prompt, call, {"role": "tool", "tool_call_id": call["tool_calls"][0]["id"], "content": "sunny"})
"""
IN_A_REQUEST = f"""{LOOP}
from opentelemetry import trace
with trace.get_tracer("app").start_as_current_span("request"):
    answer()
"""
TRACE = ["invoke_agent agent", "  chat gpt-5", "    execute_tool weather", "  chat gpt-5"]
UNDER_THE_REQUEST = ["request", *(f"  {line}" for line in TRACE)]


@pytest.fixture(autouse=True)
def _one_tool_call_and_no_other_tracer(launch, model):
    model.script = [Reply(tool_calls=[ToolCall("weather")]), Reply("Sunny.")]
    launch.env["OTEL_PYTHON_DISABLED_INSTRUMENTATIONS"] = "openai,langchain,httpx"


class GrpcReceiver(trace_service_pb2_grpc.TraceServiceServicer):
    def __init__(self):
        self.spans = []

    def Export(self, request, context):
        self.spans += spans_of(request)
        return trace_service_pb2.ExportTraceServiceResponse()


@pytest.fixture
def over_grpc():
    receiver, server = GrpcReceiver(), grpc.server(ThreadPoolExecutor(1))
    trace_service_pb2_grpc.add_TraceServiceServicer_to_server(receiver, server)
    receiver.env = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}",
        "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc",
    }
    server.start()
    yield receiver
    server.stop(None).wait()


@pytest.fixture
def python_without_grpc(tmp_path):
    """This environment's packages, but for the gRPC exporter."""
    venv.create(tmp_path, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": tmp_path}))
    for each in Path(sysconfig.get_path("purelib")).iterdir():
        if not each.name.startswith("opentelemetry_exporter_otlp_proto_grpc"):
            (packages / each.name).symlink_to(each)
    return tmp_path / "bin/python"


def test_over_http_each_span_arrives_once(launch, model, otlp):
    done = launch(IN_A_REQUEST, model, otlp, env={"OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf"})
    assert outline(*otlp.roots) == UNDER_THE_REQUEST
    assert done.stderr == ""


def test_the_protocol_and_metrics_that_the_distro_chose_are_not_the_user_s(launch, model, otlp):
    done = launch(LOOP + "answer()", model, otlp)
    assert outline(*otlp.roots) == TRACE
    assert (done.stderr, otlp.metrics) == ("", [])


def test_over_grpc_each_span_arrives_once_through_the_distro_s_provider(launch, model, over_grpc):
    done = launch(IN_A_REQUEST, model, over_grpc)
    assert outline(*(span for span in linked(over_grpc.spans) if span.parent is None)) == UNDER_THE_REQUEST
    assert done.stderr == ""


def test_without_the_grpc_exporter_status_names_the_cause_and_its_remedy_works(
    launch, model, otlp, python_without_grpc
):
    def problems(**env):
        command = [python_without_grpc, "-m", "turntrace", "status", "--json"]
        return json.loads(launch(command, otlp, how="command", env=env).stdout)["problems"]

    (problem,) = problems()
    assert "without its gRPC exporter" in problem and "OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf" in problem
    remedy = {"OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf"}
    assert problems(**remedy) == []
    (launch.cwd / "agent.py").write_text(IN_A_REQUEST)
    command = ["opentelemetry-instrument", python_without_grpc, "agent.py"]
    assert launch(command, model, otlp, how="command", env=remedy).stderr == ""
    assert outline(*otlp.roots) == UNDER_THE_REQUEST


def test_without_the_grpc_exporter_the_launcher_still_traces_and_so_do_children(
    launch, model, otlp, python_without_grpc
):
    model.script *= 2
    (launch.cwd / "child.py").write_text(LOOP + "answer()")
    # A shell hands the variables on in another order.
    child = "subprocess.run([sys.executable, 'child.py'], env=dict(sorted(os.environ.items())))"
    (launch.cwd / "agent.py").write_text(f"{LOOP}answer()\nimport subprocess, sys\n{child}")
    done = launch(["opentelemetry-instrument", python_without_grpc, "agent.py"], model, otlp, how="command")
    assert "Failed to auto initialize OpenTelemetry" in done.stderr and "turntrace:" not in done.stderr
    assert outline(*otlp.roots) == [*TRACE, "invoke_agent child", *TRACE[1:]]
