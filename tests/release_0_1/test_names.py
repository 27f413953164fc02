"""Each name that the manual of 0.1.0 shows works as it did."""

import asyncio
import importlib
import json
import re
import runpy
from pathlib import Path

import openai
import pytest

import turntrace
from tests.pi import events
from tests.support import Reply, ToolCall, outline
from tests.support.records import outcomes, tree, values
from turntrace.adapter import Patch, Wrap, end, follow, guard, start, warn_once
from turntrace.records import Generation, Run, Scope, Step, Tool

NAMES = {
    "turntrace": """TurntraceInstrumentor capture context flush instrument record_usage score show status
        trace_id uninstrument""",
    "turntrace.adapter": "Adapter Call Patch Wrap end follow guard start warn_once",
    "turntrace.records": "Generation Identity Run Scope Step Tool",
}
ACME = """
    from types import SimpleNamespace as Thing
    import openai

    def ask(prompt="Hi"):
        return openai.OpenAI().responses.create(model="gpt-5", input=prompt).output[0]

    class Agent:
        name = "helper"

        def run(self, prompt, thread_id=None):
            asked = ask(prompt)
            self.call_tool(Thing(name=asked.name, id=asked.call_id, arguments=asked.arguments))
            return Thing(text="Done.")

        def call_tool(self, request):
            return Thing(content="No such city.", is_error=True)

    class NeedsApproval(Exception):
        pass

    def work(function):
        return function()

    def stream():
        yield from ("It is ", "sunny.")

    compact, generate, node = (lambda function: function() for _ in range(3))
"""


@pytest.fixture
def captured():
    with turntrace.capture(privacy="full-debug") as captured:
        yield captured


@pytest.fixture
def acme(patched):
    """Applies patches to the made-up SDK, and gives its module."""
    return lambda *patches, **adapter: (
        patched("from acme import agent", *patches, modules={"agent": ACME}, **adapter).agent
    )


def patch(function, record, **options):
    return Patch(f"acme.agent:{function}", lambda call: record(), **options)


@pytest.mark.parametrize("module", NAMES)
def test_the_names_are_there(module):
    assert all(callable(getattr(importlib.import_module(module), name)) for name in NAMES[module].split())


def test_the_example_adapter(acme, captured, model):
    adapter = runpy.run_path(Path(__file__).with_name("files") / "acme_adapter.py")["ADAPTER"]
    model.script = [Reply(tool_calls=[ToolCall("look", {"city": "Oslo"})])]
    acme(*adapter.patches).Agent().run("Hi", thread_id="t")
    assert tree(captured.spans) == ["invoke_agent helper", "  chat gpt-5", "    execute_tool look"]
    assert outcomes(captured.spans) == ["ok", "ok", "error"]
    assert values(captured.spans, "session.id") == ["t"] * 3
    run, _, tool = (span.attributes for span in captured.spans)
    assert (run["input.value"], run["output.value"]) == ("Hi", "Done.")
    assert json.loads(tool["gen_ai.tool.call.arguments"]) == {"city": "Oslo"}
    assert (tool["gen_ai.tool.call.result"], tool["error.type"]) == ("No such city.", "tool_error")


def test_steps_scopes_and_fallback_generations(acme, captured, model):
    sdk = acme(
        patch("work", lambda: Run(name="a")),
        patch("node", lambda: Step(name="plan")),
        patch("compact", lambda: Scope(purpose="compaction")),
        patch("generate", lambda: Generation(fallback=True)),
    )
    model.script = ["One.", "Two."]
    sdk.work(lambda: [sdk.node(lambda: sdk.compact(sdk.ask)), sdk.generate(sdk.ask), sdk.generate(str)])
    assert tree(captured.spans) == [
        "invoke_agent a",
        "  plan",
        "    chat gpt-5",
        "  chat gpt-5",
        "  chat",
    ]
    assert values(captured.spans, "turntrace.purpose") == [None, None, "compaction", None, None]


def test_the_items_of_a_stream(acme, captured):
    def add(run, item):
        run.output = (run.output or "") + item

    assert list(acme(patch("stream", lambda: Run(name="a"), each=add)).stream()) == ["It is ", "sunny."]
    assert values(captured.spans, "output.value") == ["It is sunny."]


def test_only_some_instances(acme, captured):
    sdk = acme(patch("Agent.call_tool", lambda: Tool(name="look"), only=lambda agent: agent.name == "chosen"))
    chosen = sdk.Agent()
    chosen.name = "chosen"
    for agent in (sdk.Agent(), chosen):
        agent.call_tool(None)
    assert tree(captured.spans) == ["execute_tool look"]


def test_a_pause_and_its_resumption(acme, captured):
    runs = iter([Run(name="a"), Run(name="a", resumed=True), Run(name="a", outcome="paused")])
    sdk = acme(patch("work", lambda: next(runs)), pauses=["NeedsApproval"])

    def wait():
        raise sdk.NeedsApproval

    with turntrace.context(session_id="approving"):
        with pytest.raises(sdk.NeedsApproval):
            sdk.work(wait)
        sdk.work(str)
        sdk.work(str)
    assert outcomes(captured.spans) == ["paused", "ok", "paused"]
    assert values(captured.spans, "turntrace.prompt_number") == [1, 1, 2]


def test_work_that_outlives_the_call(acme, captured):
    held = Run(name="held")
    held.held = True
    acme(patch("work", lambda: held)).work(str)
    end(start(Tool(name="late"), held))
    end(held)
    assert asyncio.run(follow(start(Run(name="followed")), asyncio.sleep(0, "Done."))) == "Done."
    assert tree(captured.spans) == ["invoke_agent held", "  execute_tool late", "invoke_agent followed"]


@pytest.mark.internal_errors
def test_a_wrap_with_a_guard_and_a_warning(acme, captured, caplog):
    def wrapper(wrapped, instance, args, kwargs):
        warn_once("Acme is odd")
        with guard("reading Acme"):
            raise ValueError
        return wrapped(*args, **kwargs)

    sdk = acme(Wrap("acme.agent:work", wrapper))
    assert [sdk.work(int), sdk.work(int)] == [0, 0]
    assert caplog.text.count("Acme is odd") == 1 and "reading Acme" in caplog.text


@pytest.mark.parametrize(
    ("flag", "hidden"),
    [("mixed_roles", "From a tool"), ("mixed_system", "Retrieved"), ("written_calls", "Action: look")],
)
def test_a_run_that_declares_mixed_content_keeps_it_back(acme, model, flag, hidden):
    value = re.compile("Action:") if flag == "written_calls" else True
    sdk = acme(patch("work", lambda: Run(name="a", input="Hi", **{flag: value})))
    messages = [{"role": "system", "content": "Retrieved"}, {"role": "user", "content": "From a tool"}]
    for tool_io in (True, False):
        model.script = ["Action: look"]
        with turntrace.capture(privacy="full-debug", capture_tool_io=tool_io) as captured:
            sdk.work(lambda: openai.OpenAI().chat.completions.create(model="gpt-5", messages=messages))
        assert (hidden in str([span.attributes for span in captured.spans])) == tool_io


def test_the_calls_for_an_apps_own_code(launch, otlp, langfuse):
    program = """
        import turntrace.auto

        assert turntrace.status().enabled and turntrace.trace_id() is None
        with turntrace.context(session_id="s", user_id="u", tags=["t"], metadata={"plan": "pro"}):
            turntrace.record_usage("m", input_tokens=3, output_tokens=2, cost=0.5)
            turntrace.score("liked", True, comment="Good")
        delivery = turntrace.flush(60)["otlp"]
        assert delivery.ok and delivery == turntrace.status().destinations["otlp"]
        for name in "sent spooled pending dropped others_dropped failures error".split():
            print(name, getattr(delivery, name))
        turntrace.show()
        turntrace.uninstrument()
        turntrace.record_usage("unseen", input_tokens=1)
        turntrace.TurntraceInstrumentor().instrument()
        with turntrace.capture() as captured:
            turntrace.record_usage("captured", input_tokens=1)
        assert [[span.name for span in trace] for trace in captured.traces] == [["chat captured"]]
    """
    printed = launch(program, otlp, langfuse, how="untraced", env={"TURNTRACE_PRIVACY": "full-debug"}).stdout
    assert printed.startswith(
        "sent 1\nspooled 0\npending 0\ndropped 0\nothers_dropped 0\nfailures 0\nerror None"
    )
    assert "chat m" in printed
    [span], [score] = otlp.spans, langfuse.scores
    assert (span["session.id"], span["user.id"], span["gen_ai.usage.cost"]) == ("s", "u", 0.5)
    assert (score["name"], score["sessionId"], score["comment"]) == ("liked", "s", "Good")


def test_the_module_that_an_installed_bridge_runs(launch, otlp, tmp_path):
    answer = events.assistant(1)
    sent = [
        events.bare("session_start", id="s1", entries=[]),
        *(events.bare("before_agent_start"), events.bare("agent_start"), events.user("Go", 0)),
        *events.streamed(answer),
        *(events.bare("agent_end", messages=[answer]), events.bare("agent_settled")),
        events.bare("sync", ask=1),
    ]
    lines = [json.dumps(event | {"source": 1, "at": events.BASE_MS + at}) for at, event in enumerate(sent)]
    program = ["-P", "-m", "turntrace.agents.pi.bridge", "pi", tmp_path / "handover"]
    done = launch(program, otlp, how="untraced", input="\n".join(lines) + "\n")
    replies = [json.loads(line) for line in done.stdout.splitlines()]
    assert replies[0]["wanted"].items() >= {"content": False, "raw": False}.items()
    assert {"answers": 1} in replies
    assert any("TRACEPARENT" in reply.get("env", ()) for reply in replies)
    assert outline(*otlp.roots) == ["invoke_agent pi", "  chat m1"]
    assert {(span["session.id"], span.resource["service.name"]) for span in otlp.spans} == {("s1", "pi")}
