"""Open spans show as running, and after `kill -9` arrive once, as killed."""

import json
import signal
import time

import pytest

from tests.process.programs import lineage, program, under_tool
from tests.support import Reply, ToolCall
from turntrace.store.index import Filter
from turntrace.store.reader import Store
from turntrace.store.search import search

QUICK = {"TURNTRACE_FLUSH_INTERVAL": "0.1", "TURNTRACE_KEEP_LOCAL": "true"}
HANGS = 'with in_tool():\n    ask("done")\n    ask("hung")'
KILLED = ("incomplete", "killed")
LOOP = """
import openai
tools = [{"type": "function", "function": {"name": "look", "parameters": {}}}]
messages, create = [{"role": "user", "content": "Hi"}], openai.OpenAI().chat.completions.create
asked = create(model="asks", messages=messages, tools=tools).choices[0].message
if (then := input()) == "agent":
    import agents
    agents.Runner.run_sync(agents.Agent("inner", model="hung"), "a tool's own prompt")
elif then == "nested":
    create(model="hung", messages=[{"role": "user", "content": "a tool's own prompt"}])
messages += [asked, {"role": "tool", "tool_call_id": asked.tool_calls[0].id, "content": "found"}]
create(model="hung", messages=messages, tools=tools)
"""


@pytest.fixture(autouse=True)
def _script(model):
    def reply(request):
        if request.model == "asks":
            return Reply(tool_calls=[ToolCall("look")])
        return Reply("Hi", hang=request.model == "hung")

    model.script = reply


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def states(launch):
    found = search(Store(launch.directory, read_only=True), Filter(), 10)
    return [(each.outcome, each.waiting_for and each.waiting_for.subject) for each in found]


def wait_on(launch, subject):
    """Wait until it shows, and then for the next batch, by when every destination has it."""
    until(lambda: states(launch) == [("running", subject)])
    (lock,) = launch.directory.glob("traces-v1/open/*.lock")
    for _ in range(2):
        seen = lock.stat().st_mtime_ns
        until(lambda: lock.stat().st_mtime_ns != seen)  # noqa: B023


def command(launch, *arguments, servers=(), env=None):
    return launch(["turntrace", *arguments], *servers, how="command", env=env).stdout


def kill(launch, process):
    process.kill()
    launch.finish(process, -signal.SIGKILL)


def ends(backend):
    return sorted((s.name, (s.outcome, s.get("turntrace.terminated_by"))) for s in backend.spans)


def test_a_killed_run_arrives_once_at_its_own_destination(launch, model, otlp, langfuse):
    env = QUICK | {"TURNTRACE_LOCAL_PRIVACY": "full-debug"}
    process = launch.start(program(HANGS), model, otlp, langfuse, env=env)
    wait_on(launch, "hung")
    (row,) = json.loads(command(launch, "list", "--json", servers=[otlp, langfuse]))
    assert (row["outcome"], row["waiting_for"], row["calls"]) == ("running", "hung", 1)
    command(launch, "flush", servers=[otlp])
    until(lambda: ends(otlp) == [("chat done", ("ok", None))])  # It lives, so nothing more is sent.

    kill(launch, process)
    assert states(launch) == [("incomplete", None)]
    command(launch, "flush", servers=[otlp], env={"OTEL_EXPORTER_OTLP_HEADERS": "key=other"})
    assert len(otlp.spans) == 1
    for each in [launch.start(["turntrace", "flush"], otlp, langfuse, how="command") for _ in range(3)]:
        launch.finish(each)
    killed = [(name, KILLED) for name in ("chat hung", "execute_tool t", "invoke_agent u")]
    assert ends(otlp) == ends(langfuse) == [("chat done", ("ok", None)), *killed]
    done, hung = sorted((s for s in otlp.spans if s.name.startswith("chat")), key=lambda s: s.name)
    assert (lineage(done), lineage(hung)) == (under_tool("done"), under_tool("hung"))
    assert hung.get("gen_ai.input.messages") is None

    launch(program('ask("next")'), model, otlp, env=QUICK)
    assert len(otlp.spans) == 5
    assert states(launch) == [("ok", None), ("incomplete", None)]
    assert not [*launch.directory.rglob("*.open"), *launch.directory.rglob("*.lock")]


def test_a_child_that_has_arrived_gets_its_parents(launch, model, otlp):
    process = launch.start(program('with in_tool():\n    ask("done")\n    input()'), model, otlp)
    otlp.wait_for_spans(1)
    until(lambda: len(list(launch.directory.rglob("*.open"))) == 2)
    kill(launch, process)
    command(launch, "flush", servers=[otlp])
    assert under_tool("done") in map(lineage, otlp.spans)


@pytest.mark.parametrize("redact", [None, "drop:everything"])
def test_a_span_that_ends_leaves_nothing_behind(launch, model, otlp, redact):
    (launch.cwd / "drop.py").write_text(
        "def everything(span):\n    return span if span['attributes']['turntrace.outcome'] != 'ok' else None"
    )
    process = launch.start(program(HANGS), model, otlp, env=QUICK | {"TURNTRACE_REDACT": redact})
    wait_on(launch, "hung")
    model.release()
    launch.finish(process)
    assert [end for _, end in ends(otlp)] == ([] if redact else [("ok", None)] * 4)
    assert not [*launch.directory.rglob("*.open"), *launch.directory.rglob("*.lock")]


def test_the_next_traced_process_delivers_a_first_call_that_hung(launch, model, otlp):
    follower = launch.start(["turntrace", "show", "--follow"], how="command", env={"PYTHONUNBUFFERED": "1"})
    process = launch.start(program('ask("hung")'), model, otlp, env=QUICK)
    wait_on(launch, "hung")
    assert "is waiting for hung" in follower.stdout.readline()
    drawn = command(launch, "show")
    assert "running" in drawn and "unknown cost" not in drawn and "killed" not in drawn
    kill(launch, process)
    assert any("incomplete: killed" in line for line in follower.stdout)
    launch(program('ask("next")'), model, otlp)
    assert ends(otlp) == [("chat hung", KILLED), ("chat next", ("ok", None))]


@pytest.mark.parametrize("then", ["answer", "nested"])
def test_a_hand_written_loop_waits_for_its_tool_and_keeps_its_open_call(launch, model, otlp, then):
    process = launch.start(LOOP, model, otlp, env=QUICK | {"TURNTRACE_PRIVACY": "conversations"})
    wait_on(launch, "look")
    print(then, file=process.stdin, flush=True)
    wait_on(launch, "hung")
    kill(launch, process)
    assert b"a tool's own prompt" not in launch.stored()
    command(launch, "flush", servers=[otlp])
    assert ends(otlp) == [("chat asks", ("ok", None)), ("chat hung", KILLED), ("invoke_agent agent", KILLED)]
    assert {span.parent.name for span in otlp.spans if span.parent} == {"invoke_agent agent"}
    assert len({span.trace_id for span in otlp.spans}) == 1


def test_an_agent_that_may_be_a_loops_tool_is_kept_without_its_prompt(launch, model, otlp):
    process = launch.start(LOOP, model, otlp, env=QUICK | {"TURNTRACE_PRIVACY": "conversations"})
    print("agent", file=process.stdin, flush=True)
    until(lambda: ("running", "hung") in states(launch))
    kill(launch, process)
    assert b"inner" in launch.stored() and b"a tool's own prompt" not in launch.stored()


@pytest.mark.parametrize(
    ("models", "names"),
    [
        (["hung"], ["chat hung"]),
        (["hung", "hung"], ["chat hung", "chat hung", "invoke_workflow job"]),
        (["done", "hung"], ["chat done", "chat hung", "invoke_workflow job"]),
    ],
)
def test_a_units_root_shows_only_above_several_pieces(launch, model, otlp, models, names):
    body = f"""
        from turntrace.recording.units import unit
        async def main():
            with unit("job", "test"):
                await asyncio.gather(*(asyncio.to_thread(ask, name) for name in {models}))
        asyncio.run(main())
    """
    process = launch.start(program(body), model, otlp, env=QUICK)
    until(lambda: states(launch) and len(Store(launch.directory, read_only=True).find().spans) == len(names))
    wait_on(launch, "hung")
    kill(launch, process)
    command(launch, "flush", servers=[otlp])
    assert [name for name, _ in ends(otlp)] == names
    assert sum(span.parent is None for span in otlp.spans) == 1


def test_a_forked_child_does_not_keep_its_dead_parent_alive(launch, model):
    body = """
        with in_tool():
            input()
            if os.fork():
                os.kill(os.getpid(), signal.SIGKILL)
            input()
    """
    process = launch.start(program(body), model, env=QUICK)
    wait_on(launch, "t")
    print(file=process.stdin, flush=True)
    until(lambda: states(launch) == [("incomplete", None)])


def test_closing_every_descriptor_is_not_death_but_exec_is(launch, model):
    body = """
        import ctypes
        with in_tool():
            input()
            for number in range(3, 256):
                if os.path.realpath(f"/proc/self/fd/{number}").endswith(".lock"):
                    ctypes.CDLL(None).close(number)
            os.closerange(3, 256)
            print("closed", flush=True)
            input()
            os.execv("/bin/cat", ["cat"])
    """
    process = launch.start(program(body), model, env=QUICK)
    wait_on(launch, "t")
    print(file=process.stdin, flush=True)
    assert process.stdout.readline() == "closed\n"
    assert states(launch) == [("running", "t")]
    print(file=process.stdin, flush=True)
    until(lambda: states(launch) == [("incomplete", None)])
    launch.finish(process)


def test_a_killed_span_goes_only_to_its_tenant_and_through_redact(launch, model, otlp, langfuse):
    entry = {name.lower(): value for name, value in langfuse.env.items()} | {"privacy": "conversations"}
    (launch.cwd / "app.py").write_text(
        f"def find(tenant):\n    return {entry!r}\n"
        "import json\ndef redact(span):\n    return json.loads(json.dumps(span).replace('Hi', 'Hidden'))"
    )
    env = QUICK | {"TURNTRACE_TENANTS": "app:find", "TURNTRACE_REDACT": "app:redact"}
    body = 'import turntrace\nwith turntrace.context(tenant="a"):\n    ask("hung")'
    process = launch.start(program(body), model, otlp, env=env)
    wait_on(launch, "hung")
    kill(launch, process)
    command(launch, "flush", servers=[otlp], env=env)
    assert (ends(langfuse), ends(otlp)) == ([("chat hung", KILLED)], [])
    assert b"Hidden" in langfuse.raw


def test_a_short_span_is_not_written_while_it_is_open(launch, model, otlp):
    body = """
        import pathlib, turntrace
        with in_tool():
            ask()
            turntrace.flush()
            assert not list(pathlib.Path(os.environ["TURNTRACE_DIR"]).rglob("*.open"))
    """
    launch(program(body), model, otlp, env=QUICK | {"TURNTRACE_FLUSH_INTERVAL": "600"})
