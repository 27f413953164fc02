"""Every way of starting and of switching off, in a process of its own."""

import json

import pytest

from tests.support import Reply

ONE_CALL = """
import openai
openai.OpenAI().chat.completions.create(model="gpt-4o", messages=[{"role": "user", "content": "Hi"}])
print("answered")
"""
WHAT_RUNS = """
import json, sys, threading
print(json.dumps({"modules": list(sys.modules), "threads": threading.active_count()}))
"""


@pytest.mark.parametrize(
    ("how", "first_lines"),
    [
        ("instrument", ""),
        ("enabled", ""),
        ("untraced", "import turntrace.auto"),
        ("untraced", "import openai, turntrace; turntrace.TurntraceInstrumentor().instrument()"),
        ("instrument", "import turntrace.auto, openai; turntrace.instrument()"),
    ],
)
def test_each_way_of_starting_gives_one_span_and_says_nothing(launch, model, otlp, how, first_lines):
    done = launch(first_lines + ONE_CALL, model, otlp, how=how)
    assert (done.stdout, done.stderr) == ("answered\n", "")
    assert otlp.one().name == "chat gpt-4o"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("TURNTRACE_ENABLED", " False\r"),
        ("OTEL_SDK_DISABLED", "TRUE"),
        ("OTEL_PYTHON_DISABLED_INSTRUMENTATIONS", "flask, turntrace"),
    ],
)
def test_each_switch_turns_everything_off(launch, name, value):
    program = "import turntrace, httpx; turntrace.instrument(); print(type(httpx.Client.send).__name__)"
    assert launch(program, env={name: value}).stdout == "function\n"


@pytest.mark.parametrize("how", ["instrument", "enabled"])
def test_starting_imports_no_sdk_and_starts_no_thread(launch, otlp, how):
    seen = json.loads(launch(WHAT_RUNS, otlp, how=how).stdout)
    assert "turntrace.startup.control" in seen["modules"]
    heavy = {"openai", "httpx", "httpx2", "urllib3", "requests", "msgspec", "google.protobuf", "pydantic"}
    assert heavy.isdisjoint(seen["modules"])
    assert seen["threads"] == 1


def test_sending_to_a_backend_does_not_load_protobuf(launch, otlp):
    program = "import turntrace; turntrace.record_usage('m', input_tokens=1); turntrace.flush()" + WHAT_RUNS
    assert "google.protobuf" not in json.loads(launch(program, otlp).stdout)["modules"]
    assert otlp.one().name == "chat m"


def test_httpx_s_command_line_is_loaded_only_when_it_is_used(launch):
    program = """
        import sys, httpx
        print({"click", "rich", "httpx._main"} & {*sys.modules}, {*httpx.__all__} - {*vars(httpx)})
        import click
        from click.testing import CliRunner
        assert isinstance(httpx.main, click.Command)
        print(CliRunner().invoke(httpx.main, []).exit_code)
        httpx.main(["--help"])
    """
    loaded, status, *usage = launch(program).stdout.splitlines()
    assert (loaded, status) == ("set() set()", "2")
    assert "--params" in "".join(usage)


def test_when_not_asked_for_nothing_is_imported(launch):
    assert "turntrace.startup.control" not in json.loads(launch(WHAT_RUNS, how="untraced").stdout)["modules"]


def test_the_user_s_sitecustomize_still_runs(launch, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('mine')")
    program = "import turntrace; print(turntrace.status().enabled)"
    assert launch(program, how="enabled", env={"PYTHONPATH": tmp_path}).stdout == "mine\nTrue\n"


def test_keys_that_the_app_loads_from_a_dotenv_file_count(launch, model, langfuse):
    (launch.cwd / ".env").write_text("".join(f"{name}={value}\r\n" for name, value in langfuse.env.items()))
    launch("import openai, dotenv; dotenv.load_dotenv()" + ONE_CALL, model)
    assert langfuse.one().name == "chat gpt-4o"


def test_gevent_s_patches_take_effect_with_no_warning(launch, model, otlp):
    program = "from gevent import monkey; monkey.patch_all()" + ONE_CALL
    done = launch(program, model, otlp, how="enabled")
    assert (done.stdout, done.stderr) == ("answered\n", "")
    assert otlp.one().name == "chat gpt-4o"


def test_gevent_s_own_queues_cause_no_warning_in_a_labelled_block(launch, otlp):
    program = """
        from gevent import monkey; monkey.patch_all()
        import turntrace
        with turntrace.context(user_id="a"):
            turntrace.record_usage("gpt-4o", input_tokens=1)
    """
    assert launch(program, otlp, how="enabled").stderr == ""
    assert otlp.one().attributes["user.id"] == "a"


def test_gevent_s_patches_may_come_after_an_sdk_and_after_a_fork(launch, otlp):
    program = """
        import os, sys, urllib3, turntrace
        if sys.argv[1:]:
            turntrace.record_usage("before", input_tokens=1)
            turntrace.flush()
            if child := os.fork():
                sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        from gevent import monkey; monkey.patch_all()
        import time
        for _ in range(2):
            turntrace.record_usage("after", input_tokens=1)
            assert turntrace.flush()["otlp"].ok
            time.sleep(0.01)
    """
    for args in ((), ("fork",)):
        launch(program, otlp, how="enabled", args=args, timeout=90)
    assert len(otlp.named("chat after")) == 4


def test_a_call_in_an_exit_hook_that_was_set_before_any_sdk_was_imported_arrives(launch, model, otlp):
    launch(f"import atexit; atexit.register(exec, {ONE_CALL!r}, {{}}); import openai", model, otlp)
    assert otlp.one().outcome == "ok"


@pytest.mark.parametrize("how", ["instrument", "enabled", "run"])
@pytest.mark.parametrize(
    ("file", "text"), [(".env", "TURNTRACE_ENABLED=false"), ("turntrace.toml", "enabled = false")]
)
def test_an_off_switch_in_a_file_wins_over_each_way_of_starting(launch, model, otlp, how, file, text):
    (launch.cwd / file).write_text(text)
    (launch.cwd / "app.py").write_text("import dotenv; dotenv.load_dotenv()" + ONE_CALL)
    command = ["turntrace", "run", "python", "app.py"] if how == "run" else launch.cwd / "app.py"
    done = launch(command, model, otlp, how="command" if how == "run" else how)
    assert (done.stdout, otlp.spans) == ("answered\n", [])


def test_run_leaves_the_off_switch_to_any_loader_of_dotenv_files(launch, model, otlp):
    program = "import os; os.environ.setdefault('TURNTRACE_ENABLED', 'false')" + ONE_CALL
    done = launch(["turntrace", "run", "python", "-c", program], model, otlp, how="command")
    assert (done.stdout, otlp.spans) == ("answered\n", [])


def test_a_disabled_adapter_does_nothing_from_the_first_call_on(launch, model, otlp):
    model.script = [Reply(status=500), Reply("One"), Reply(status=500), Reply("Two")]
    launch(ONE_CALL * 2, model, otlp, env={"TURNTRACE_DISABLE": "client-retries"})
    assert sorted(span.outcome for span in otlp.spans) == ["error", "error", "ok", "ok"]
