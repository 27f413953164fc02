import json
import os
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support import Langfuse, Launcher, OtlpReceiver, Reply, ScriptedModel, ToolCall, outline

HERE = Path(__file__).parent
MARKERS = (b"zqprompt", b"zqarguments", b"zqresult", b"zqerror", b"zqinner")
everywhere = pytest.mark.parametrize("how", ["memory", "stdio", "http"])


def script(request):
    if not request.tools or "call_id" in request.text:
        return "Fine."
    names = [name for name in ("batch_lookup", "consult", "local", "broken") if name in request.tools]
    return Reply(tool_calls=[ToolCall(name, {} if "_" in name else {"city": "Oslo"}) for name in names])


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    """Langfuse gets all content, the OTLP receiver the default, and the local store conversations."""
    env = {
        "TURNTRACE_DESTINATIONS": "otlp,langfuse,local",
        "TURNTRACE_LANGFUSE_PRIVACY": "full-debug",
        "TURNTRACE_LOCAL_PRIVACY": "conversations",
        "TURNTRACE_FLUSH_INTERVAL": "0.1",
    }
    folder = tmp_path_factory.mktemp("mcp")
    with (
        ScriptedModel(script) as model,
        OtlpReceiver() as otlp,
        Langfuse() as langfuse,
        Launcher(folder) as launch,
    ):
        servers = model, otlp, langfuse
        remote = launch.start(HERE / "weather_server.py", *servers, args=["http"], env=env)
        url = f"http://127.0.0.1:{remote.stdout.readline().strip()}/mcp"
        app = launch(HERE / "mcp_app.py", *servers, args=[url], env=env)
        deadline = time.monotonic() + 60
        traced_calls = len(model.requests) - 1  # A server in the app's process may obey `enabled=False`.
        while time.monotonic() < deadline and any(
            sum(span.type == "generation" for span in backend.spans) < traced_calls
            for backend in (otlp, langfuse)
        ):
            time.sleep(0.05)
        remote.terminate()
        launch.finish(remote, status=None)
        assert "turntrace: " not in app.stderr

        def roots(session, backend=otlp):
            return [root for root in backend.roots if root.get("session.id") == session]

        seen, stored = json.loads(app.stdout), launch.stored()
        yield SimpleNamespace(seen=seen, roots=roots, otlp=otlp, langfuse=langfuse, stored=stored)


@everywhere
def test_a_call_has_one_tool_span_though_both_sides_are_traced(played, how):
    (tool,) = played.roots(f"{how} bare")
    assert [span.name for span in played.otlp.spans if span.trace_id == tool.trace_id] == [
        "execute_tool lookup"
    ]
    assert (tool["mcp.method.name"], tool.outcome) == ("tools/call", "ok")
    (shown,) = played.roots(f"{how} bare", played.langfuse)
    assert shown.json("langfuse.observation.input") == {"city": "Oslo zqarguments"}
    assert played.seen[f"{how} bare"] in shown["langfuse.observation.output"]


@everywhere
def test_an_error_result_fails_the_tool(played, how):
    (tool,) = played.roots(f"{how} failing")
    assert (tool.outcome, tool["error.type"], tool.status_message) == ("error", "tool_error", "tool_error")


@everywhere
def test_a_call_that_times_out_is_cancelled(played, how):
    assert [tool.outcome for tool in played.roots(f"{how} timed_out")] == ["cancelled"]


@everywhere
def test_a_traced_servers_work_is_under_the_call_and_leaves_the_traces_name(played, how):
    (tool,) = played.roots(f"{how} joined")
    assert outline(tool) == ["execute_tool consult", "  chat gpt-4o-mini"]
    (chat,) = tool.children
    assert chat["turntrace.purpose"] == "tool" and "langfuse.internal.is_app_root" not in chat
    labels = [chat.get(key) for key in ("session.id", "user.id", "langfuse.trace.name")]
    assert labels == ([None] * 3 if how == "http" else [f"{how} joined", "ada", "outing"])


def test_a_remote_server_is_told_the_trace_and_nothing_of_the_user(played):
    (tool,) = played.roots("http sent")
    assert played.seen["http sent"] == {
        "tenant": "t",
        "traceparent": f"00-{tool.trace_id}-{tool.span_id}-01",
        "tracestate": f"turntrace={tool.span_id}",
    }


@everywhere
def test_the_apps_own_metadata_arrives_as_set(played, how):
    assert played.seen[f"{how} own_meta"] is True


def test_a_request_that_the_app_builds_is_traced_and_not_edited(played):
    assert outline(*played.roots("own_request")) == ["execute_tool lookup"]
    assert played.seen["own_request"] is None


def test_an_agents_tool_span_stands_for_the_call(played):
    (run,) = played.roots("agent")
    tools = {span["gen_ai.tool.name"]: span for span in run.walk() if span.type == "tool"}
    assert len(run.walk()) == 6 and tools.keys() == {"consult", "broken"}
    assert all(tool["mcp.method.name"] and tool["gen_ai.tool.call.id"] for tool in tools.values())
    assert outline(tools["consult"]) == ["execute_tool consult", "  chat gpt-4o-mini"]
    assert (run.outcome, tools["broken"].outcome, tools["broken"]["error.type"]) == (
        "ok",
        "error",
        "tool_error",
    )
    assert {span["langfuse.trace.name"] for span in run.walk()} == {"clerk"}


@everywhere
def test_further_calls_inside_a_tool_have_spans_of_their_own(played, how):
    (run,) = played.roots(f"{how} wrapped")
    (batch,) = run.children[0].children
    assert outline(batch) == ["execute_tool batch_lookup", "  execute_tool lookup", "  execute_tool broken"]
    assert [span.outcome for span in batch.walk()] == ["ok", "ok", "error"]


@everywhere
def test_a_hand_written_loops_call_takes_the_place_of_the_inferred_one(played, how):
    (run,) = played.roots(f"{how} loop")
    tools = {span["gen_ai.tool.name"]: span for span in run.children[0].children}
    assert len(run.walk()) == 6 and run["turntrace.score.tool_call_count"] == 2
    assert outline(tools["consult"]) == ["execute_tool consult", "  chat gpt-4o-mini"]
    assert [tools[name].get("turntrace.inferred") for name in ("consult", "local")] == [None, True]
    assert tools["consult"]["gen_ai.tool.call.id"]


def test_the_server_joins_when_the_app_has_a_tracer_provider(played):
    consulted, asked = played.roots("app_provider")
    assert outline(consulted) == ["execute_tool consult", "  chat gpt-4o-mini"]
    assert asked.trace_id in played.seen["app_provider"]["traceparent"]


def test_no_content_leaves_by_default(played):
    assert [marker for marker in MARKERS if marker in played.otlp.raw] == []
    assert [marker for marker in MARKERS if marker != b"zqerror" and marker not in played.langfuse.raw] == []


def test_a_servers_own_prompts_count_as_tool_content(played):
    assert [marker for marker in MARKERS if marker in played.stored] == [b"zqprompt"]


def test_narrowed_privacy_holds_in_the_server(played):
    assert b"zqnarrowed" not in played.langfuse.raw
    foreign = [span for span in played.langfuse.spans if span.trace_id == "a" * 32]
    assert sum(span.type == "generation" for span in foreign) >= 2


def test_a_stdio_server_traces_an_untraced_clients_calls_and_keeps_stdout_clean(launch, model):
    server = launch.start(HERE / "weather_server.py", model)

    def send(method, params, **more):
        print(
            json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **more}),
            file=server.stdin,
            flush=True,
        )
        return json.loads(server.stdout.readline()) if more else None

    client = {"name": "test", "version": "1"}
    send("initialize", {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}, id=0)
    send("notifications/initialized", {})
    odd = {"traceparent": 7, "tracestate": ["x"], "baggage": "=,;"}
    odd["turntrace/tenant"] = '["not its key", "zqtenant", true]'
    assert send("tools/call", {"name": "broken", "arguments": {"city": "Oslo"}}, id=1)["result"]["isError"]
    reply = send("tools/call", {"name": "consult", "arguments": {"city": "Oslo"}, "_meta": odd}, id=2)
    assert reply["result"]["content"][0]["text"] == "Hello there."
    finished = launch.finish(server)
    assert finished.stdout == ""
    assert "consult" in finished.stderr and "gpt-4o-mini" in finished.stderr
    assert b"tool_error" in launch.stored() and b"zqtenant" not in launch.stored()


FOR_TENANTS = """
import asyncio, turntrace
from mcp_app import OSLO, TRACED_SERVER, connected

async def main():
    with turntrace.context(tenant="first"):  # The server outlives this tenant's work.
        async with connected("stdio") as session:
            with turntrace.context(tenant="acme"):
                await session.call_tool("consult", OSLO)
                with turntrace.context(enabled=False):
                    await session.call_tool("consult", OSLO)

if input() == "without":
    del TRACED_SERVER["env"]["TURNTRACE_TENANTS"]
asyncio.run(main())
"""


@pytest.mark.parametrize(("lookup", "calls"), [("with", 2), ("without", 0)])
def test_the_apps_own_server_works_for_each_calls_tenant(launch, model, otlp, lookup, calls):
    with OtlpReceiver() as own:
        (launch.cwd / "customers.py").write_text(f"ALL = {{'acme': {{'otlp_endpoint': '{own.url}'}}}}")
        env = {"TURNTRACE_TENANTS": "customers:ALL", "PYTHONPATH": f"{HERE}{os.pathsep}{launch.cwd}"}
        launch.finish(launch.start(FOR_TENANTS, model, otlp, env=env), input=lookup)
    assert not otlp.spans
    assert [span["turntrace.tenant"] for span in own.named("chat")] == ["acme"] * calls
