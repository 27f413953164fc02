import itertools
import json
import re
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support import Launcher, OtlpReceiver, Reply, ScriptedModel, ToolCall, Usage, outline

LOOKUP = ToolCall("mcp__app__lookup", {"city": "Oslo"})


def delegate(background):
    arguments = {"description": "Help", "prompt": "Find it.", "subagent_type": "helper"}
    return Reply(tool_calls=[ToolCall("Agent", arguments | {"run_in_background": background})])


class Script:
    """The newest `do:` word in a request names the replies to come."""

    def __init__(self):
        self.numbers, self.name, self.replies = itertools.count(1), None, []
        self.handed = {}

    def __call__(self, request):
        reply, number = self.choose(request), next(self.numbers)
        reply.usage = Usage(input=100 + number, output=20 + number, cache_read=64, cache_write=30)
        reply.model = "claude-sonnet-4-5-20250929"
        request.id = f"msg_{number}"
        self.handed[request.id] = reply.usage
        return reply

    def choose(self, request):
        messages = request.json["messages"]
        if "You are the helper." in json.dumps(request.json["system"]):
            turn = sum(message["role"] == "assistant" for message in messages)
            return Reply(tool_calls=[LOOKUP], delay=0.1) if turn < 2 else Reply("Found.")
        newest = json.dumps([message for message in messages if message["role"] == "user"][-1])
        if "<task-id>" in newest:
            return Reply("Reported.")
        if "<summary>" in newest:
            return Reply("<summary>So far zqsummary.</summary>")
        name = (re.findall(r"do:(\w+)", newest) or [self.name])[-1]
        if name != self.name:
            self.name, self.replies = (
                name,
                {
                    "foreground": [delegate(False)],
                    "background": [delegate(True)],
                    "overload": [Reply("Busy.", status=529)],
                    "slow": [Reply(tool_calls=[ToolCall(LOOKUP.name, {"city": "Slow"})])],
                    "lookup": [Reply(tool_calls=[LOOKUP])],
                    "hang": [Reply("One two three", hang=True, hang_after=1)],
                }.get(name, []),
            )
        return self.replies.pop() if self.replies else Reply("Done.")


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    script = Script()
    with (
        ScriptedModel(script) as model,
        OtlpReceiver() as otlp,
        Launcher(tmp_path_factory.mktemp("cli")) as launch,
    ):
        env = {"TURNTRACE_PRIVACY": "conversations"}
        app = launch(Path(__file__).with_name("session_app.py"), model, otlp, env=env)
    assert "turntrace: " not in app.stderr

    def root(session):
        (found,) = (each for each in otlp.roots if each["session.id"] == session)
        return found

    return SimpleNamespace(costs=json.loads(app.stdout), root=root, otlp=otlp, handed=script.handed)


def calls_in(span):
    return [each for each in span.walk() if each.type == "generation"]


@pytest.mark.parametrize(
    ("before", "name"),
    [
        (None, "foreground"),
        ("foreground", "compaction"),
        ("compaction", "background"),
        ("muted", "retry"),
        ("retry", "steering"),
        (None, "no_transcript"),
    ],
)
def test_a_traces_cost_is_what_the_cli_reports_for_the_prompt(played, before, name):
    root = played.root(name)
    cost = sum(call.get("gen_ai.usage.cost", 0) for call in calls_in(root))
    assert cost == pytest.approx(played.costs[name] - played.costs.get(before, 0))
    assert {span.outcome for span in root.walk()} == {"ok"}


def test_every_output_count_is_the_true_one(played):
    counted = [span for span in played.otlp.spans if "gen_ai.usage.output_tokens" in span]
    assert len(counted) > 15
    for call in counted:
        assert call["gen_ai.usage.output_tokens"] > 20
        if "gen_ai.response.id" in call:
            assert call["gen_ai.usage.output_tokens"] == played.handed[call["gen_ai.response.id"]].output


@pytest.mark.parametrize("name", ["foreground", "background"])
def test_a_subagents_calls_and_tools_are_under_its_tool(played, name):
    (helper,) = played.root(name).children[0].children[0].children
    turn = ["chat", "execute_tool"]
    assert [line.split()[0] for line in outline(helper)] == ["invoke_agent", *turn, *turn, "chat"]
    assert all("gen_ai.usage.output_tokens" in call for call in calls_in(helper))


def test_the_report_of_a_subagent_in_the_background_stays_in_its_prompt(played):
    assert played.root("background")["output.value"] == "Reported."


def test_without_a_transcript_unknown_counts_are_absent_and_their_sum_has_a_span(played):
    calls = calls_in(played.root("no_transcript"))
    assert [call.get("turntrace.usage.missing") for call in calls].count("in_total") == 2
    (rest,) = (call for call in calls if call.get("turntrace.inferred"))
    assert rest["turntrace.usage.from_totals"] is True


def test_compaction_is_a_generation_and_its_summary_stays_private(played):
    root = played.root("compaction")
    assert [call["turntrace.purpose"] for call in calls_in(root)] == ["compaction"]
    assert [event.name for event in root.events] == ["compaction"]
    assert b"zqsummary" not in played.otlp.raw


def test_a_prompt_with_tracing_off_leaves_nothing(played):
    assert b"zqmuted" not in played.otlp.raw
    assert len(played.otlp.roots) == 9


def test_a_retry_is_an_event_on_the_one_call(played):
    (call,) = calls_in(played.root("retry"))
    assert [event.name for event in call.events] == ["retry"]


def test_a_prompt_sent_during_a_tool_steers_the_run(played):
    assert [event.name for event in played.root("steering").events] == ["steering"]


def test_a_resumed_session_has_the_clis_id_and_counts_only_its_own_call(played):
    assert outline(played.root(played.costs["session_id"])) == [
        "invoke_agent claude",
        "  chat claude-sonnet-4-5",
    ]


def test_an_interrupted_reply_has_no_usage(played):
    root = played.root("interrupted")
    (call,) = calls_in(root)
    assert (root.outcome, call.outcome, call["turntrace.usage.missing"]) == (
        "cancelled",
        "cancelled",
        "stopped_early",
    )
    assert not [key for key in call.attributes if key.startswith("gen_ai.usage")]


def test_a_tool_that_the_app_refuses_is_cancelled(played):
    root = played.root("refused")
    assert (root.outcome, root.children[0].children[0].outcome) == ("ok", "cancelled")
