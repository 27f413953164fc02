"""Every part of a prompt's life, in the real programs: through the bridge, and through the Python client."""

import pytest

from integration.pi import programs
from integration.pi.hosts import Host
from integration.pi.snapshot import check, new_snapshot
from integration.pi.story import Story
from integration.pi.trees import events, handed_out, tokens, tree
from tests.support import OtlpReceiver, ScriptedModel
from tests.support.snapshots import PINNED

WAYS = [f"{program} bridge" for program in programs.chosen()] + [
    f"{each} client" for each in programs.sdk_pis()
]


@pytest.fixture(scope="module", params=WAYS)
def story(request, tmp_path_factory):
    program, way = request.param.split()
    with (
        ScriptedModel() as model,
        OtlpReceiver() as otlp,
        Host(tmp_path_factory.mktemp("story"), program, model, otlp) as host,
    ):
        host.env |= {"TURNTRACE_PRIVACY": "full-debug", "TURNTRACE_CAPTURE_RAW": "true"}
        if way == "client":
            host.install_bridge()  # For its children and branch summaries. No prompt may be traced twice.
        connect = host.sdk if way == "client" else host.rpc
        told = Story(host, model, otlp)
        told.way = way
        told.tell(lambda file=None: connect(*(["--session", file] if file else [])))
        yield told


CHAT = "  chat m1"
TREES = {
    "answer": ["run", CHAT],
    "parallel tools": ["run", CHAT, "    bash", "    bash", CHAT],
    "failed tool": ["run", CHAT, "    bash error", CHAT],
    "steer": ["run", CHAT, CHAT],
    "follow_up": ["run", CHAT, CHAT],
    "retry": ["run", "  chat m1 error", CHAT],
    "refusal": ["run error", "  chat m1 error"],
    "overflow": ["run", "  chat m1 error", "  chat m1 compaction", CHAT],
    "threshold": ["run", CHAT, "  chat m1 compaction"],
    "manual compaction": ["chat m1 compaction"],
    "branch summary": ["chat m1 branch_summary"],
    "navigation": [],
    "child": ["run", CHAT, "    bash", "      run", "        chat m1", CHAT],
    "model switch": ["run", "  chat m2"],
    "abort": ["run cancelled", "  chat m2 cancelled"],
    "resume": ["run", CHAT],
    "fork": ["run", CHAT],
    "shutdown": ["run incomplete", "  chat m1 incomplete"],
}


def bills_summaries(host):
    return host.name == "omp" and not host.version.startswith(("17.", "18."))


if PINNED:

    def test_snapshot(story):
        snapshot = new_snapshot(story.host)
        for step in [*TREES, "tool usage", "abort in a tool", "new session"]:
            snapshot.add(step, story.roots(step))
        check(snapshot, f"{story.host.name}-{story.way}")


@pytest.mark.parametrize("step", TREES)
def test_the_tree_and_its_tokens(story, step):
    roots = story.roots(step)
    assert tree(*roots) == TREES[step]
    # Oh My Pi before 19 tells nobody what its summaries used, and the missing numbers stay missing.
    tells = story.host.name == "pi" or bills_summaries(story.host)
    assert tokens(*roots) == handed_out(each for each in story.requests(step) if each.tools or tells)
    assert all(span.get("gen_ai.usage.input_tokens") != 0 for root in roots for span in root.walk())


def test_every_span_arrives_once_in_a_session(story):
    spans = story.otlp.spans
    assert len({span.span_id for span in spans}) == len(spans)
    assert {span.scope for span in spans} == {"turntrace"}
    assert {span["session.id"] for span in spans} == set(story.sessions.values())
    assert not any(root.parent_id for root in story.otlp.roots)
    assert story.said["stderr"] == ""


def test_a_generation_has_the_hosts_facts(story):
    [chat], [request] = story.root("answer").children, story.requests("answer")
    assert chat["gen_ai.request.model"] == "m1"
    assert chat.get("gen_ai.response.model") == ("m1-served" if story.host.name == "pi" else None)
    assert (chat["gen_ai.provider.name"], chat["turntrace.api"]) == ("scripted", "openai.chat")
    assert chat["gen_ai.response.id"] == request.id
    assert chat["gen_ai.response.finish_reasons"] == ["stop"]
    assert chat["gen_ai.usage.cache_read.input_tokens"] == 40
    assert chat["gen_ai.usage.reasoning.output_tokens"] == 5
    assert chat["gen_ai.usage.cost"] == pytest.approx((60 * 2 + 40 * 1 + 20 * 10) / 1e6)
    assert 0.045 <= chat["turntrace.time_to_first_token"] <= (chat.end_ns - chat.start_ns) / 1e9
    assert chat["turntrace.stream.events.text_delta"] == 3


def test_a_model_without_prices_has_no_cost(story):
    [chat] = story.root("model switch").children
    assert "gen_ai.usage.cost" not in chat
    assert chat["turntrace.cost.source"] == "unknown"
    [switch] = [log for log in story.otlp.logs if log.name == "model_switch"]
    assert (switch.attributes["previous_model"], switch.attributes["model"]) == ("scripted/m1", "scripted/m2")


def test_content_has_the_whole_conversation(story):
    run = story.root("parallel tools")
    first, last = run.children
    assert "Run two" in run["gen_ai.input.messages"]
    assert "Both ran." in run["gen_ai.output.messages"]
    assert {"slow" in tool["gen_ai.tool.call.result"] for tool in first.children} == {True, False}
    roles = [message["role"] for message in last.json("gen_ai.input.messages")]
    assert roles == ["user", "assistant", "user", "assistant", "tool", "tool"]
    if story.way == "bridge" or story.host.version != "0.85.1":  # Its RPC events have no system prompt.
        assert len(last["gen_ai.system_instructions"]) > 500
        assert "bash" in [tool["name"] for tool in last.json("gen_ai.tool.definitions")]


def test_the_bridge_can_give_the_providers_own_request(story):
    [chat], [request] = story.root("answer").children, story.requests("answer")
    raw = chat.json("turntrace.raw.request") if "turntrace.raw.request" in chat else {}
    assert raw.keys() == (request.json.keys() if story.way == "bridge" else set())


def test_input_follows_compaction_and_resuming(story):
    after = story.root("overflow").children[-1]["gen_ai.input.messages"]
    assert "Summary" in after and "Say hello" not in after
    assert "Who are you" in story.root("resume").children[0]["gen_ai.input.messages"]


@pytest.mark.parametrize(("step", "name"), [("steer", "steering"), ("follow_up", "follow_up")])
def test_queued_input_is_an_event(story, step, name):
    [event] = story.root(step).events
    if story.way == "bridge" and story.host.version.startswith("0."):
        name = "queued_input"
    assert (event.name, event.attributes["input"]) == (name, f"Now {step}")


def test_recovery_is_told_in_events(story):
    assert events(story.root("retry")).count("retry") == 1
    assert story.root("overflow").children[0]["error.type"] == "400"
    assert (
        events(story.root("overflow"))
        == events(story.root("threshold"))
        == ["compaction_start", "compaction_end"]
    )
    names = {log.name for log in story.otlp.logs}
    assert {"session_start", "session_switch", "session_branch", "session_shutdown", "retry"} <= names


def test_compaction_says_how_full_the_context_was(story):
    end = story.root("threshold").events[-1]
    assert end.attributes["tokens_before"] == 125_000 + 20  # The last call's input and output.


def test_summaries_say_if_their_model_is_assumed(story):
    source = None if bills_summaries(story.host) else "session-settings"
    for step in ("manual compaction", "branch summary"):
        assert story.root(step).get("turntrace.model.source") == source
        assert story.root(step)["session.id"] == story.sessions["first"]


def test_usage_that_a_tool_reports_is_under_it(story):
    [tool] = story.root("tool usage").children[0].children
    if story.host.name == "omp":  # It drops what the tool reports.
        assert not tool.children
        return
    [call] = tool.children
    assert (call.name, call["turntrace.purpose"]) == ("chat", "tool")
    assert (call["gen_ai.usage.input_tokens"], call["gen_ai.usage.cost"]) == (7, 0.75)


def test_an_aborted_tool_is_cancelled(story):
    assert tree(story.root("abort in a tool"))[:3] == ["run cancelled", "  chat m2", "    bash cancelled"]


def test_a_child_joins_the_session_and_keeps_its_own_id(story):
    [child] = story.root("child").children[0].children[0].children
    assert child["session.id"] == story.sessions["first"] != child["turntrace.pi.session_id"]


def test_sessions_and_prompt_numbers(story):
    def place(step):
        return story.root(step)["session.id"], story.root(step)["turntrace.prompt_number"]

    assert place("answer") == (story.sessions["first"], 1)
    assert place("abort in a tool") == (story.sessions["first"], 14)
    assert place("new session") == (story.sessions["new"], 1)
    assert place("resume") == (story.sessions["first"], 15)
    assert place("fork") == (story.sessions["fork"], 2)
    assert len(set(story.sessions.values())) == 3


def test_shutdown_says_what_ended_the_prompt(story):
    run = story.root("shutdown")
    assert {span["turntrace.terminated_by"] for span in run.walk()} == {"shutdown"}
    assert events(run) == ["session_shutdown"]
