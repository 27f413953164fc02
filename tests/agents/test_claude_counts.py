"""The Claude adapter's reading of the CLI's frames: impossible counts, and prompts that go on and on."""

import gc

import pytest

import turntrace
from tests.support.records import inside
from turntrace.agents.claude_agent_sdk.agent import MAX_KEPT_CALLS, MAX_KEPT_TOOLS, Launch, ModelCall
from turntrace.agents.claude_agent_sdk.session import MAX_KEPT_SUBAGENTS, Session
from turntrace.agents.mcp.meta import calls_in_flight
from turntrace.records import Run, Tool

MODEL = "claude-sonnet-4-5"


def prompted(folder):
    launch = Launch(
        provider="anthropic",
        model=MODEL,
        instructions=None,
        folder=str(folder),
        resumes=False,
        hides_events=True,
    )
    session = Session(launch)
    session.prompted({"message": {"content": "Go"}}, True)
    session.take({"type": "system", "subtype": "init", "model": MODEL, "session_id": "s"})
    return session


def call(session, name, output=5, caller=None):
    """One model call that asks for a tool, and that tool's result."""
    message = {
        "id": name,
        "model": MODEL,
        "stop_reason": "tool_use",
        "usage": {"input_tokens": 10, "output_tokens": output},
        "content": [{"type": "tool_use", "id": name, "name": "Read"}],
    }
    session.take({"type": "assistant", "message": message, "parent_tool_use_id": caller})
    result = {"content": [{"type": "tool_result", "tool_use_id": name, "content": "text"}]}
    session.take({"type": "user", "message": result, "parent_tool_use_id": caller})


def finish(session, given, output):
    session.take({"type": "result", "modelUsage": {MODEL: {"inputTokens": given, "outputTokens": output}}})


def counts(captured):
    [trace] = captured.traces
    calls = [span.attributes for span in trace if span.name.startswith("chat")]
    return [(each.get("gen_ai.usage.input_tokens"), each.get("gen_ai.usage.output_tokens")) for each in calls]


def alive(kind):
    gc.collect()
    return sum(isinstance(each, kind) for each in gc.get_objects())


def test_a_stand_in_count_is_neither_sent_nor_taken_from_the_totals(tmp_path):
    with turntrace.capture() as captured:
        session = prompted(tmp_path)
        call(session, "a", output=2**32 - 1)
        finish(session, 10, 2**32 - 1)
    assert counts(captured) == [(10, None)]


@pytest.mark.parametrize("by_subagents", [False, True])
def test_a_long_prompt_keeps_few_calls_and_still_adds_up(by_subagents, tmp_path):
    total = 3 * MAX_KEPT_SUBAGENTS if by_subagents else MAX_KEPT_TOOLS + 200
    before = alive(ModelCall), alive(Tool)
    with turntrace.capture() as captured:
        session = prompted(tmp_path)
        for number in range(total):
            task = {"type": "system", "task_id": f"task-{number}"}
            if by_subagents:
                session.take(task | {"subtype": "task_started", "task_type": "local_agent"})
            call(session, f"call-{number}", caller=task["task_id"] if by_subagents else None)
            session.take(task | {"subtype": "task_notification", "status": "stopped"})
        turntrace.flush()
        assert alive(ModelCall) - before[0] <= (MAX_KEPT_SUBAGENTS + 1 if by_subagents else MAX_KEPT_CALLS)
        assert alive(Tool) - before[1] <= MAX_KEPT_TOOLS + 100
        finish(session, 10 * total + 7, 5 * total + 3)
    assert sorted(counts(captured)) == [(7, 3), *[(10, 5)] * total]


def test_a_tool_that_ends_with_an_enclosing_run_is_not_kept(tmp_path):
    message = {"id": "m", "model": MODEL, "content": [{"type": "tool_use", "id": "slow", "name": "Bash"}]}
    with turntrace.capture():
        with inside(Run(name="outer")) as outer:
            session = prompted(tmp_path)
            session.take({"type": "assistant", "message": message})
            outer.outcome = "cancelled"
        session.close()
    assert "slow" not in calls_in_flight
