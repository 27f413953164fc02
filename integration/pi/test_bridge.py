"""The bridge as a guest in `pi` and `omp`: installing it, its command, and what happens when Python fails."""

import json
import os
import re
import sys
import time

import pytest

from integration.pi import programs
from integration.pi.hosts import HERE
from integration.pi.story import bash
from tests.support import Reply, ToolCall, outline

every_host = pytest.mark.parametrize("host", programs.chosen(), indirect=True)
pi = pytest.mark.parametrize("host", programs.pis()[-1:], indirect=True)
omp = pytest.mark.parametrize("host", programs.omps(), indirect=True)


def runs(otlp, count=1):
    """The roots, which may arrive after the host has ended."""
    otlp.wait_for(lambda: sum(root.type == "agent" and not root.parent_id for root in otlp.roots) >= count)
    return otlp.roots


@every_host
def test_the_model_and_the_user_see_no_difference_and_no_content_leaves(host, model, otlp):
    printed = []
    for traced in (False, True):
        call = ToolCall("bash", {"command": "echo MARK-result; exit 1"}, "call_1")
        model.script = [Reply(tool_calls=[call]), "MARK-answer"]
        env = {} if traced else {"OTEL_EXPORTER_OTLP_ENDPOINT": None}
        printed.append(host.ask("MARK-prompt", "--no-session", traced=traced, env=env).stdout)
    assert printed[0] == printed[1] == "MARK-answer\n"
    assert model.requests[0].json["messages"] == model.requests[2].json["messages"]
    assert model.requests[0].json["tools"] == model.requests[2].json["tools"]
    assert outline(*runs(otlp)) == [
        f"invoke_agent {host.name}",
        "  chat m1",
        "    execute_tool bash",
        "  chat m1",
    ]
    assert b"MARK" not in otlp.raw + host.stored()
    assert not list(host.cwd.parent.glob("turntrace-*"))


@pi
def test_a_loop_is_told_from_polling_with_content_off(host, model, otlp):
    commands = ["echo . >> polls; wc -l polls"] * 4 + ["echo same"] * 4
    model.script = [*(Reply(tool_calls=[ToolCall("bash", {"command": each})]) for each in commands), "Done."]
    host.ask("Go", "--no-session")
    [root] = runs(otlp)
    tools = [span for span in root.walk() if span.type == "tool"]
    assert ["turntrace.findings" in span for span in tools] == [False] * 7 + [True]


@every_host
def test_telemetry_command_with_the_bridge_installed_and_launched(host, model, otlp):
    host.install_bridge()
    secret = "token-" + "x" * 24
    rpc = host.rpc(env={"OTEL_EXPORTER_OTLP_HEADERS": f"authorization={secret}"})
    session = rpc.send("get_state")["sessionId"]
    model.script = [Reply("Held", hang=True)]
    rpc.begin("Hello")
    model.wait_for(lambda: model.requests)
    began, during = rpc.began, rpc.slash("/telemetry")
    rpc.began = began
    model.release()
    rpc.settle()
    flushed = rpc.slash("/telemetry flush")
    assert flushed == "otlp: 2 spans sent"
    [run] = otlp.roots
    assert during.splitlines()[:3] == [
        f"session: {session}",
        f"active run: prompt 1, trace {run.trace_id}",
        "capture: metadata only",
    ]
    tested = rpc.slash("/telemetry test")
    assert "otlp" in tested and len(otlp.spans) > 2
    assert rpc.slash("/telemetry nonsense").startswith("Usage")
    assert secret not in during + tested
    assert not any(record.get("method") == "setStatus" for record in rpc.seen)
    rpc.close()


@pi
def test_children_get_the_trace_variables_only_during_a_prompt(host, model, otlp):
    host.install_bridge()
    rpc = host.rpc(traced=False, env={"BAGGAGE": "user.id=ada"})
    rpc.slash("/telemetry")  # Python is up by now, however busy the machine is.
    model.script = [bash("echo $TRACEPARENT > during"), "Done."]
    rpc.prompt("Go")
    rpc.slash("/telemetry flush")
    rpc.send("bash", command='echo "$TRACEPARENT|$BAGGAGE" > after')
    rpc.close()
    tool = otlp.one("execute_tool")
    assert (host.cwd / "during").read_text() == f"00-{tool.trace_id}-{tool.span_id}-01\n"
    assert (host.cwd / "after").read_text() == "|user.id=ada\n"
    assert tool["user.id"] == "ada"


@pi
def test_a_child_is_counted_once_though_its_tool_reports_the_total(host, model, otlp):
    child = ToolCall("consult", {"command": " ".join(host.command("-p", "Help", traced=False))})
    model.script = [Reply(tool_calls=[child]), "From the child.", "Done."]
    rpc = host.rpc()
    rpc.slash("/telemetry")
    rpc.prompt("Go")
    rpc.close()
    otlp.wait_for_spans(6)
    assert sum(span.get("gen_ai.usage.input_tokens", 0) for span in otlp.spans) == 300
    assert [span.name for span in otlp.one("execute_tool").children] == ["invoke_agent pi"]


@omp
def test_a_subagent_inside_oh_my_pi_joins_the_trace(host, model, otlp):
    def script(request):
        if "yield" in request.tools:
            return Reply(tool_calls=[ToolCall("yield", {"data": {"done": True}, "result": {"data": "done"}})])
        if "task" not in request.tools or any(each["role"] == "tool" for each in request.json["messages"]):
            return "Done."
        task = {"agent": "task", "name": "Helper", "task": "Help out"}
        return Reply(tool_calls=[ToolCall("task", {"context": "None", "tasks": [task]})])

    model.script = script
    host.ask("Delegate")
    [run] = runs(otlp)
    [subagent] = otlp.one("execute_tool task").children
    assert (subagent.name, subagent.outcome) == ("invoke_agent subagent", "ok")
    assert subagent["session.id"] == run["session.id"] != subagent["turntrace.pi.session_id"]
    in_loop = [request for request in model.requests if request.tools]
    assert sum(span.get("gen_ai.usage.input_tokens", 0) for span in run.walk()) == 100 * len(in_loop)


@omp
@pytest.mark.parametrize("in_dotenv", [False, True])
def test_run_gives_our_trace_once_and_leaves_the_export_of_its_tools_on(host, model, otlp, in_dotenv):
    if in_dotenv:
        endpoint = host.env.pop("OTEL_EXPORTER_OTLP_ENDPOINT")
        (host.cwd / ".env").write_text(f"OTEL_EXPORTER_OTLP_ENDPOINT={endpoint}")
    model.script = [
        Reply(tool_calls=[ToolCall("bash", {"command": "echo exporter=$OTEL_TRACES_EXPORTER"})]),
        Reply("Done"),
    ]
    done = host.ask("Hello", env={"OTEL_TRACES_EXPORTER": None})
    assert "turntrace:" not in done.stderr
    assert len(runs(otlp)) == 1 and {span.scope for span in otlp.spans} == {"turntrace"}
    assert "exporter=otlp" in model.requests[-1].json["messages"][-1]["content"]


@omp
def test_an_installed_bridge_neither_stops_nor_doubles_oh_my_pis_own_export(host, model, otlp):
    host.install_bridge()
    done = host.ask("Hello", traced=False, env={"OTEL_TRACES_EXPORTER": None})
    assert "OTEL_TRACES_EXPORTER=none" in done.stderr
    assert len({span.trace_id for span in otlp.spans}) == 1
    assert "turntrace" not in {span.scope for span in otlp.spans}
    assert sum(span.get("gen_ai.usage.input_tokens", 0) for span in otlp.spans if "chat" in span.name) == 100


@pi
def test_a_killed_pi_still_gets_its_trace(host, model, otlp):
    model.script = [Reply("Never", hang=True)]
    rpc = host.rpc()
    rpc.begin("Hello")
    model.wait_for(lambda: model.requests)
    rpc.process.kill()
    [run] = runs(otlp)
    assert [(span.outcome, span["turntrace.terminated_by"]) for span in run.walk()] == [
        ("incomplete", "shutdown")
    ] * 2


@pytest.mark.parametrize("fault", ["missing", "dies", "stalls"])
@pi
def test_pi_carries_on_without_python(host, model, otlp, fault):
    host.install_bridge()
    python, stop = host.cwd / "python", host.cwd / "stop"
    if fault != "missing":
        python.write_text(
            "#!/bin/sh\n" + ("exit 3" if fault == "dies" else f"until [ -e {stop} ]; do sleep 1; done")
        )
        python.chmod(0o755)
    installed = host.agent / "extensions/turntrace.js"
    installed.write_text(installed.read_text().replace(json.dumps(sys.executable), json.dumps(str(python))))
    model.script = [
        bash(*["true"] * 2),
        Reply("Still here.", thinking="x" * 2**20),
    ]  # More than a pipe holds.
    try:
        done = host.ask("Hello", traced=False)
    finally:
        stop.touch()
    assert done.stdout == "Still here.\n"
    assert done.stderr.count("tracing has stopped") == (fault != "stalls")


@pi
def test_switched_off_it_is_silent(host, model, otlp):
    host.install_bridge()
    done = host.ask("Hello", traced=False, env={"TURNTRACE_ENABLED": "false"})
    assert (done.stdout, done.stderr, otlp.requests) == ("Hello there.\n", "", [])


@pi
def test_in_a_terminal(host, model, otlp):
    import pty
    import select
    import subprocess

    ours, theirs = pty.openpty()
    env = host.environment(TERM="xterm", COLUMNS=120, LINES=40)
    command = list(map(str, host.command("--extension", HERE / "helpers.js")))
    process = subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=env, cwd=host.cwd)
    screen = b""

    def type_after(shown, keys):
        nonlocal screen
        deadline = time.monotonic() + 120
        while shown not in re.sub(rb"\x1b\[[\d;?]*\w", b"", screen):
            assert time.monotonic() < deadline, screen
            if select.select([ours], [], [], 0.1)[0]:
                screen += os.read(ours, 65536)
        os.write(ours, keys)

    try:
        type_after(b"turntrace: otlp", b"Good day")
        type_after(b"Good day", b"\r")
        type_after(b"Hello there.", b"")
        assert outline(*runs(otlp)) == ["invoke_agent pi", "  chat m1"]
    finally:
        process.kill()
        process.wait()
        os.close(ours)
        os.close(theirs)


@every_host
def test_keys_are_set_up_from_inside_and_used_at_once(host, model, langfuse):
    rpc = host.rpc(env={"OTEL_EXPORTER_OTLP_ENDPOINT": None, "TURNTRACE_SAMPLE_RATE": "most"})
    assert "/telemetry setup" in rpc.slash("/telemetry")
    rpc.process.stdin.write(json.dumps({"type": "prompt", "message": "/telemetry setup"}) + "\n")
    for value in (langfuse.public_key, langfuse.secret_key, langfuse.url):
        rpc.process.stdin.flush()
        asked = rpc.wait(lambda record: record.get("method") == "input")
        answer = {"type": "extension_ui_response", "id": asked["id"], "value": value}
        rpc.process.stdin.write(json.dumps(answer) + "\n")
    rpc.process.stdin.flush()
    assert "Saved in" in rpc.wait(lambda record: record.get("method") == "notify")["message"]
    model.script = [Reply("Hi")]
    rpc.prompt("Hello")
    assert "langfuse: 2 spans sent" in rpc.slash("/telemetry flush")
    status = rpc.slash("/telemetry")
    assert f"{langfuse.url}, public key ...d-in, from " in status and ".toml" in status
    assert "warning: TURNTRACE_SAMPLE_RATE" in status and langfuse.secret_key not in status
    rpc.close()
