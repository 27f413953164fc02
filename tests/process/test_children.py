"""One trace across forks, pools and child programs."""

import pytest

from tests.process.programs import lineage, program, under_tool

METHODS = ["fork", "spawn"]
WARM = "import turntrace; ask('warm'); turntrace.flush()"


def test_a_forked_child_sends_its_own_spans_and_none_of_its_parent_s(launch, model, otlp):
    forks = """
        ask("before")
        with in_tool():
            for number in range(3):
                if (child := os.fork()) == 0:
                    ask(f"child{number}")
                    os._exit(0)
                os.waitpid(child, 0)
    """
    launch(program(forks), model, otlp)
    assert len(otlp.spans) == len({span.span_id for span in otlp.spans}) == 6
    assert lineage(otlp.one("chat child2")) == under_tool("child2")
    assert otlp.one("invoke_agent").outcome == "ok"


@pytest.mark.parametrize("method", METHODS)
def test_pools_carry_each_task_s_context_and_a_process_its_tool_s(launch, model, otlp, method):
    works = f"""
        import multiprocessing, concurrent.futures
        if __name__ == "__main__":
            {WARM}
            context = multiprocessing.get_context("{method}")
            with in_tool("first"):
                pool = context.Pool(1)
                executor = concurrent.futures.ProcessPoolExecutor(1, context)
                pool.map(ask, ["pool-first"])
                executor.submit(ask, "executor-first").result()
                process = context.Process(target=ask, args=["process-first"])
                process.start()
                process.join()
            with in_tool("second"):
                pool.apply(func=ask, args=["pool-second"])
                executor.submit(ask, "executor-second").result()
            list(pool.imap(ask, ["pool-none"]))
            executor.submit(ask, "executor-none").result()
            pool.close(); pool.join(); executor.shutdown()
    """
    launch(program(works), model, otlp)
    calls = {span.name.removeprefix("chat "): span for span in otlp.named("chat") if "-" in span.name}
    assert len(calls) == 7
    for name, span in calls.items():
        user = name.partition("-")[2]
        if user == "none":
            assert (span.parent_id or None, span.get("user.id")) == (None, None)
        else:
            assert lineage(span) == under_tool(name, user)
            assert (span["user.id"], span["session.id"], span["turntrace.purpose"]) == (user, "s", "tool")


def test_a_pool_that_is_terminated_on_leaving_its_block_loses_nothing(launch, model, otlp):
    works = (
        "import multiprocessing\nwith multiprocessing.get_context('fork').Pool(2) as p: p.map(ask, 'abcd')"
    )
    launch(program(WARM, works), model, otlp)
    assert len(otlp.spans) == 5


def test_a_tool_s_subprocess_joins_its_trace_unless_it_is_given_an_environment(launch, model, otlp, langfuse):
    child = launch.cwd / "child.py"
    child.write_text(
        program("with inside(Run(name='child', ids=Identity(session_id='own'))): ask(sys.argv[1])")
    )
    spawns = """
        import subprocess
        with in_tool():
            subprocess.run([sys.executable, "child.py", "joined"])
            subprocess.run([sys.executable, "child.py", "apart"], env=dict(os.environ))
        assert "TRACEPARENT" not in os.environ
    """
    launch(program(spawns), model, otlp, langfuse)
    joined = otlp.one("chat joined")
    assert lineage(joined) == ["chat joined", "invoke_agent child", *under_tool("")[1:]]
    assert (joined["session.id"], joined["user.id"], joined["langfuse.trace.name"]) == ("s", "u", "u")
    assert "langfuse.internal.is_app_root" not in joined.parent
    assert lineage(otlp.one("chat apart")) == ["chat apart", "invoke_agent child"]
    assert [score["name"] for score in langfuse.scores].count("turn_count") == 2


@pytest.mark.parametrize("narrowed", ["turntrace.context(privacy='metadata-only')", "in_tool()"])
def test_what_may_not_be_captured_here_is_not_captured_in_a_child(launch, model, otlp, narrowed):
    works = f"""
        import concurrent.futures, multiprocessing, turntrace
        with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
            pool.submit(ask, "open").result()
            with {narrowed}:
                pool.submit(ask, "narrowed").result()
    """
    launch(program(WARM, works), model, otlp, env={"TURNTRACE_PRIVACY": "conversations"})
    assert "Hello there" in otlp.one("chat open")["gen_ai.output.messages"]
    assert "Hello there" not in str(otlp.one("chat narrowed").attributes)


def test_restrictions_hold_in_any_child_even_outside_a_run(launch, model, otlp):
    (launch.cwd / "child.py").write_text(program("ask(sys.argv[1])"))
    starts = """
        import multiprocessing, subprocess, threading, turntrace
        def on_a_thread(name):
            thread = threading.Thread(target=ask, args=[name])
            thread.start(); thread.join()
        def children(name):
            subprocess.run([sys.executable, "child.py", f"{name}-program"], check=True)
            subprocess.run([sys.executable, "child.py", f"{name}-env"], check=True, env=dict(os.environ))
            assert os.system(f"cd . && {sys.executable} child.py {name}-shell") == 0
            on_a_thread(f"{name}-thread")
            for method in ("fork", "spawn"):
                context = multiprocessing.get_context(method)
                child = context.Process(target=on_a_thread, args=[f"{name}-{method}"])
                child.start(); child.join()
        if __name__ == "__main__":
            with turntrace.context(privacy="prompts-only"):
                children("narrowed")
            with turntrace.context(enabled=False):
                children("off")
            ask("open")
    """
    env = {"TURNTRACE_PRIVACY": "conversations"}
    assert "turntrace" not in launch(program(starts), model, otlp, how="enabled", env=env).stderr
    assert len(model.requests) == 13
    assert "Hello there" in otlp.one("chat open")["gen_ai.output.messages"]
    assert len(otlp.spans) == 7
    for how in ("program", "env", "shell", "thread", "fork", "spawn"):
        span = otlp.one(f"chat narrowed-{how}")
        assert "Hi" in span["gen_ai.input.messages"]
        assert "Hello there" not in str(span.attributes)


def test_a_pool_s_thread_does_not_keep_the_restrictions_that_it_was_started_under(launch, model, otlp):
    works = """
        import concurrent.futures, turntrace
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            with turntrace.context(enabled=False):
                pool.submit(ask, "off").result()
            pool.submit(ask, "open").result()
    """
    launch(program(works), model, otlp, how="enabled")
    assert otlp.one().name == "chat open"


def test_a_fork_waits_for_the_imports_of_another_thread_s_first_call(launch, otlp):
    forks = """
        import os, signal, sys, threading, time, turntrace
        record, importing = turntrace.record_usage, threading.Event()
        def slowly(event, arguments):
            if event == "exec" and arguments[0].co_filename.endswith("settings/load.py"):
                importing.set()
                time.sleep(0.3)
        sys.addaudithook(slowly)
        threading.Thread(target=record, args=["parent"]).start()
        assert importing.wait(60)
        if os.fork() == 0:
            signal.alarm(60)
            record("child")
            sys.exit()
        assert os.wait()[1] == 0
    """
    launch(forks, otlp, how="enabled")
    assert sorted(span.name for span in otlp.spans) == ["chat child", "chat parent"]


def test_a_forked_child_s_detected_resource_is_its_own(launch, model, otlp):
    forks = """
        import turntrace
        ask(str(os.getpid())); turntrace.flush()
        if os.fork() == 0:
            ask(str(os.getpid())); os._exit(0)
        os.wait()
    """
    launch(program(forks), model, otlp, env={"OTEL_EXPERIMENTAL_RESOURCE_DETECTORS": "process"})
    assert [span.name == f"chat {span.resource['process.pid']}" for span in otlp.spans] == [True, True]
