"""Whole processes: what a traced program prints, `run`, `--follow`, a terminal and a notebook."""

import json
import os
import signal
import sys
import venv

import pexpect
import pytest
from jupyter_client.manager import start_new_kernel

import turntrace
from tests.support import Reply, ToolCall

from .stored import hex_id, span, store, trip

# A hand-written loop on httpx, which starts far sooner than an SDK does.
AGENT = """
import os, httpx

def ask(*messages):
    body = {"model": "gpt-5", "messages": messages}
    reply = httpx.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=body)
    return reply.json()["choices"][0]["message"]

def answer(question):
    prompt = {"role": "user", "content": question}
    reply = ask(prompt)
    if reply.get("tool_calls"):
        ask(prompt, reply, {"role": "tool", "tool_call_id": reply["tool_calls"][0]["id"], "content": "sunny"})
"""
WORKERS = """
if __name__ == "__main__":
    import multiprocessing, subprocess, sys
    subprocess.run([sys.executable, "-c", "import agent; agent.answer('hi')"], env={**os.environ})
    workers = [multiprocessing.get_context("spawn").Process(target=answer, args=("hi",)) for _ in range(2)]
    [each.start() for each in workers]
    [each.join() for each in workers]
    answer("hi")
    if hasattr(os, "fork"):
        if not os.fork():
            answer("hi")
            sys.exit()
        os.wait()
    print(sys.argv[1:])
    sys.exit(7)
"""


def command(launch, *arguments, **options):
    return launch(["turntrace", *arguments], how="command", **options)


def test_with_nothing_configured_only_the_top_process_draws_its_last_trace(launch, model):
    model.script = lambda request: Reply("Hello.")
    (launch.cwd / "agent.py").write_text(AGENT + WORKERS)
    result = launch(["turntrace", "run", "python", "agent.py", "--help"], model, how="command", status=7)
    assert result.stdout == "['--help']\n"
    assert result.stderr.count("chat gpt-5") == result.stderr.count("turntrace setup") == 1
    assert len(json.loads(command(launch, "list", "--json").stdout)) == 4 + hasattr(os, "fork")


def test_a_child_of_oh_my_pi_draws_nothing_into_its_tools_output(launch, model, tmp_path):
    done = launch(AGENT + "answer('hi')", model, how="enabled", env={"TURNTRACE_HANDOVER": tmp_path})
    assert done.stderr == ""


def test_the_conversation_is_told_once_and_an_ascii_terminal_can_show_it(launch, model, otlp):
    model.script = [
        Reply(thinking="Look.", tool_calls=[ToolCall("weather", {"city": "Oslo"})]),
        Reply("24 °C."),
    ]
    env = {"TURNTRACE_KEEP_LOCAL": "true", "TURNTRACE_LOCAL_PRIVACY": "full-debug"}
    assert launch(AGENT + "answer('Weather?')", model, otlp, how="enabled", env=env).stderr == ""
    shown = command(launch, "show", env={"PYTHONIOENCODING": "ascii"}).stdout
    assert shown.isascii() and "####" in shown
    assert [
        line.split(maxsplit=1) for line in shown.partition("\n\n")[2].replace('": ', '":').splitlines()
    ] == [
        ["user", "Weather?"],
        ["thinking", "Look."],
        ["call", 'weather {"city":"Oslo"}'],
        ["result", "sunny"],
        ["assistant", "24 \\xb0C."],
    ]


def test_run_says_when_it_cannot_trace(launch, tmp_path):
    venv.create(tmp_path, symlinks=os.name == "posix")
    python = tmp_path / ("bin/python" if os.name == "posix" else "Scripts/python.exe")
    result = command(launch, "run", python, "-c", "print('ran')")
    assert result.stdout == "ran\n" and "cannot import turntrace" in result.stderr
    assert command(launch, "run", "no-such-program", status=127).stderr.count("\n") == 1


@pytest.mark.parametrize(
    ("typed", "remedy"),
    [
        ("uv run agent.py", "`turntrace run uv run --with path/to/turntrace ...`"),
        ("uvx my-agent", "`turntrace run uvx --with path/to/turntrace ...`"),
        ("poetry run python agent.py", "`poetry run turntrace run COMMAND`"),
        ("uv run --with ../turntrace agent.py", None),
    ],
)
def test_run_says_what_to_type_when_another_tool_picks_the_python(launch, tmp_path, typed, remedy):
    name, *arguments = typed.split()
    runner = tmp_path / name
    runner.write_text('#!/bin/sh\necho "$TURNTRACE_LAUNCHED" "$@"\n')
    runner.chmod(0o700)
    result = command(launch, "run", runner, *arguments)
    assert result.stdout.split() == ["true", *arguments]
    assert remedy in result.stderr if remedy else not result.stderr


def test_help_imports_nothing_heavy(launch):
    result = launch(["-X", "importtime", "-m", "turntrace", "--help"], how="untraced")
    loaded = {line.rpartition("|")[2].strip().partition(".")[0] for line in result.stderr.splitlines()}
    assert "usage" in result.stdout and not loaded & {"rich", "msgspec", "opentelemetry", "platformdirs"}


def test_version_and_completion(cli):
    assert cli("--version").out == f"turntrace {turntrace.__version__}\n"
    assert "_TURNTRACE_COMPLETE" in cli("completion", "zsh").out
    store(spans := trip())
    os.environ.update(_TURNTRACE_COMPLETE="bash_complete", COMP_WORDS="turntrace show ", COMP_CWORD="2")
    assert hex_id(spans) in cli().out


def test_follow_shows_new_traces_as_they_finish(launch):
    os.environ["TURNTRACE_DIR"] = str(launch.directory)
    store(trip())
    following = launch.start(["turntrace", "show", "--follow", "--json"], how="command")
    assert "waiting" in following.stderr.readline()
    listing = launch.start(["turntrace", "list", "--follow", "--errors"], how="command")
    assert "waiting" in listing.stderr.readline()
    store((spans := trip())[:2], spans[2:])
    assert [each["trace_id"] for each in json.loads(following.stdout.readline())] == [hex_id(spans)] * 4
    store([span("chat clean")], later := trip())
    assert [listing.stdout.readline()[:8] for _ in range(3)] == [
        "trace   ",
        hex_id(spans)[:8],
        hex_id(later)[:8],
    ]
    following.send_signal(signal.SIGINT)
    assert launch.finish(following, status=130).stderr.strip() == ""


@pytest.mark.parametrize("carry_over", [False, True])
def test_in_a_terminal_setup_asks_and_never_echoes_a_key(launch, langfuse, carry_over):
    config = launch.home / ".pi/agent/pi-langfuse/config.json"
    config.parent.mkdir(parents=True)
    config.write_text(
        json.dumps({"publicKey": langfuse.public_key, "secretKey": langfuse.secret_key, "host": langfuse.url})
    )
    typing = {"public key": langfuse.public_key, "secret key": langfuse.secret_key, "URL": langfuse.url}
    answers = {"Import": "y", "Carry that over": "y"} if carry_over else {"Import": "n"} | typing
    env, screen = launch.environment(), ""
    with pexpect.spawn(
        sys.executable, ["-m", "turntrace", "setup"], env=env, cwd=launch.cwd, encoding="utf-8"
    ) as terminal:
        for question, answer in (answers | {"on this machine too": "n"}).items():
            terminal.expect(f"{question}[^\n]*: $", timeout=120)
            screen += terminal.before + terminal.after
            terminal.sendline(answer)
        screen += terminal.read()
    assert "Saved" in screen and langfuse.public_key not in screen and langfuse.secret_key not in screen
    (saved,) = json.loads(command(launch, "status", "--json").stdout)["destinations"]
    assert (saved["address"], saved["privacy"]) == (
        langfuse.url,
        "full-debug" if carry_over else "metadata-only",
    )


def test_show_draws_in_a_real_jupyter_kernel(launch, model):
    model.script = [Reply("<script>alert(1)</script>")]
    env = launch.environment(model, TURNTRACE_ENABLED="true", TURNTRACE_PRIVACY="conversations")
    manager, client = start_new_kernel(startup_timeout=120, env=env, cwd=launch.cwd)
    outputs = []
    try:
        cell = AGENT + "answer('Hi')\nimport turntrace\nturntrace.show()"
        client.execute_interactive(cell, output_hook=outputs.append, timeout=120)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    (output,) = [each["content"] for each in outputs if each["msg_type"] not in ("status", "execute_input")]
    html = output["data"]["text/html"]
    assert html.startswith('<iframe title="turntrace" sandbox="allow-scripts"') and html.count("<") == 2
    assert "gpt-5" in html and "alert(1)" in html and "█" in output["data"]["text/plain"]


def test_show_draws_what_capture_holds_and_explains_an_empty_store(capsys):
    turntrace.show()
    assert "no traces in" in capsys.readouterr().out
    with turntrace.capture():
        turntrace.record_usage("some-model", input_tokens=1234, output_tokens=5)
        turntrace.show()
    assert "1,234 in" in capsys.readouterr().out


def test_show_draws_the_last_trace_when_it_went_to_a_backend(capsys, otlp, send_to):
    send_to(otlp)
    turntrace.instrument()
    turntrace.show()
    assert "no trace yet" in capsys.readouterr().out
    for model in ("first", "second"):
        turntrace.record_usage(model, input_tokens=1234, output_tokens=5)
    turntrace.show()
    shown = capsys.readouterr().out
    assert "chat second" in shown and "1,234 in" in shown and "chat first" not in shown
    turntrace.show(otlp.wait_for_spans(2)[0].trace_id[:10])
    assert "chat first" in capsys.readouterr().out
