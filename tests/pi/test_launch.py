import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from turntrace.pi import launch, omp_export, other_extensions
from turntrace.settings.load import resolve
from turntrace.settings.sources import Sources

OTLP = "http://localhost:4318"
LANGFUSE = {
    "LANGFUSE_BASE_URL": "http://localhost:3000",
    "LANGFUSE_PUBLIC_KEY": "a",
    "LANGFUSE_SECRET_KEY": "b",
}


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("pi", True),
        ("/opt/bin/omp", True),
        ("PI.CMD", True),
        ("pip", False),
        ("pi.py", False),
        ("tau", False),
    ],
)
def test_which_commands_are_pi(name, expected):
    assert launch.is_pi([name, "-p"]) is expected


@pytest.fixture
def started(tmp_path, monkeypatch):
    """Gives the arguments and environment with which a command would become the program."""
    for name in ("pi", "omp"):
        (tmp_path / name).touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr("signal.signal", lambda *_: None)

    def execute(path, arguments, env):
        assert Path(path).parent == tmp_path
        raise SystemExit((arguments[1:], env))

    def start(*command):
        with pytest.raises(SystemExit) as exited:
            launch.run(command)
        return exited.value.code

    monkeypatch.setattr(os, "execve", execute)
    return start


def test_the_bridge_is_added_once_also_for_a_child(started, monkeypatch):
    arguments, env = started("pi", "-p", "Hello")
    assert arguments == ["--extension", str(launch.BRIDGE), "-p", "Hello"]
    monkeypatch.setenv("PATH", env["PATH"])
    assert started("pi", "-p", "Hello") == (arguments, env)


def test_subcommands_and_switched_off_runs_are_left_alone(started, monkeypatch):
    assert started("pi", "install", "npm:thing") == (["install", "npm:thing"], dict(os.environ))
    monkeypatch.setenv("TURNTRACE_ENABLED", "false")
    assert started("omp", "-p", "Hello") == (["-p", "Hello"], dict(os.environ))


def test_a_file_switches_the_bridge_off_too(started, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("turntrace.toml").write_text("enabled = false")
    assert started("omp") == ([], dict(os.environ))


@pytest.mark.parametrize(
    ("variables", "stopped"),
    [
        ({}, {"OTEL_TRACES_EXPORTER"}),
        ({"OTEL_METRICS_EXPORTER": "otlp"}, {"OTEL_TRACES_EXPORTER", "OTEL_METRICS_EXPORTER"}),
        ({"TURNTRACE_DESTINATIONS": "local"}, set()),
    ],
)
def test_run_stops_oh_my_pis_own_export_only_where_we_send(started, monkeypatch, variables, stopped):
    for name, value in ({"OTEL_EXPORTER_OTLP_ENDPOINT": OTLP} | variables).items():
        monkeypatch.setenv(name, value)
    env = started("omp")[1]
    assert {name for name, value in env.items() if value == "none"} == stopped
    monkeypatch.setenv("TURNTRACE_OMP_REPLACED", env["TURNTRACE_OMP_REPLACED"])
    assert omp_export.settings_beside_it() == {}


@pytest.mark.parametrize(
    ("variables", "left"),
    [
        ({}, ["local"]),
        ({"TURNTRACE_DESTINATIONS": "otlp"}, ["local"]),
        ({"OTEL_TRACES_EXPORTER": "None"}, ["otlp"]),
        ({"OTEL_EXPORTER_OTLP_PROTOCOL": "http/json"}, ["otlp"]),
        ({"OTEL_EXPORTER_OTLP_PROTOCOL": "HTTP/Protobuf "}, ["local"]),
        (LANGFUSE, ["langfuse"]),
        (LANGFUSE | {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://localhost:3000/api/public/otel"}, ["local"]),
        ({"OTEL_METRICS_EXPORTER": "otlp", "OTEL_TRACES_EXPORTER": "none"}, ["otlp"]),
    ],
)
def test_nothing_is_sent_where_oh_my_pi_sends_the_same(variables, left, monkeypatch):
    for name, value in ({"OTEL_EXPORTER_OTLP_ENDPOINT": OTLP} | variables).items():
        monkeypatch.setenv(name, value)
    changes = omp_export.settings_beside_it()
    sources = Sources(changes)
    settings = resolve(sources)
    assert ([each.name for each in settings.destinations], settings.metrics) == (left, None)
    assert sources.problems == []


if os.name == "posix":

    @pytest.mark.parametrize("program", ["pi", "omp"])
    def test_a_child_that_is_given_only_the_path_still_starts(program, started, tmp_path):
        path = started(program)[1]["PATH"]
        (tmp_path / program).write_text('#!/bin/sh\necho "real $1"')
        done = subprocess.run([program, "a b"], env={"PATH": path}, capture_output=True, check=True)
        assert done.stdout == b"real a b\n"


def test_a_missing_program_is_named(monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert launch.run(["pi"]) == 127
    assert "pi was not found" in capsys.readouterr().err


@pytest.mark.parametrize("program", ["pi", "omp"])
@pytest.mark.parametrize("project", [False, True])
def test_setup_and_its_removal(program, project, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    skill = tmp_path / "SKILL.md"
    skill.write_text("How to read traces")
    folder = tmp_path / f".{program}" if project else Path.home() / f".{program}/agent"
    for _ in range(2):
        launch.setup(program, project, False, skill)
    assert json.dumps(sys.executable) in (folder / "extensions/turntrace.js").read_text()
    assert (folder / "skills/turntrace/SKILL.md").read_text() == "How to read traces"
    assert len(launch.setup(program, project, True, skill)) == 2
    assert not [path for path in folder.rglob("*") if path.is_file()]
    assert "not installed" in launch.setup(program, project, True, skill)[0]


@pytest.mark.parametrize(
    ("program", "file", "content", "cure"),
    [
        ("pi", "~/.pi/agent/settings.json", ["npm:pi-langfuse@1.4.4"], "`pi remove npm:pi-langfuse`"),
        ("pi", ".pi/settings.json", [{"source": "npm:@amaster.ai/pi-telemetry"}], "pi-telemetry -l`"),
        ("pi", "~/.pi/agent/extensions/pi-langfuse/package.json", {}, "delete "),
        ("omp", "~/.omp/plugins/package.json", {"@telemetry-dev/omp": "1"}, "uninstall @telemetry-dev/omp`"),
    ],
)
def test_an_old_extension_is_named_with_its_removal(program, file, content, cure, tmp_path):
    path = tmp_path / Path(file).expanduser()
    path.parent.mkdir(parents=True)
    path.write_text("\ufeff" + json.dumps({"packages": content, "other": "npm:pi-langfuse-theme"}))
    [line] = other_extensions.advice(program, tmp_path)
    assert cure in line
