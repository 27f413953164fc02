"""The tree, outcomes and labels that each scenario must give."""

from datetime import datetime

import pytest

from .checks import ENTRY_POINTS, on
from .scenarios import FIRST_TOKEN_DELAY, WEATHER
from .stage import ANSWER, PROMPT

RUN, CHAT, LOOKUP = "invoke_agent {agent}", "  chat *", "    execute_tool *lookup"
ONE_TOOL = [RUN, CHAT, LOOKUP, CHAT]


def values(spans, key):
    return {span.get(key) for span in spans}


def outcomes(spans):
    return values(spans, "turntrace.outcome")


def scores_of(played):
    scores = [each for each in played.launch.langfuse.scores if each.get("traceId") == played.root.trace_id]
    return {score["name"]: score["value"] for score in scores}


@on(ENTRY_POINTS, "labelled", "streamed", "stream_across_tasks", "own_hooks", "started_twice", "restarted")
def test_a_prompt_gives_one_trace_with_the_tool_under_its_call(played):
    played.assert_shape(played.root, ONE_TOOL)
    assert played.root.parent_id == ""
    assert outcomes(played.spans) == {"ok"}


@on("labelled")
def test_context_labels_are_on_every_span_and_win_over_the_sdks(played):
    assert played.output == ANSWER
    for span in played.spans:
        assert (span["session.id"], span["user.id"]) == ("session-1", "ada")
        assert span["langfuse.trace.tags"] == ["a", "b"]
        assert span["langfuse.trace.metadata.plan"] == "pro"


@on("labelled", "failed_tool")
def test_a_prompt_is_scored(played):
    tools = [span for span in played.spans if span.type == "tool"]
    errors = int(played.name == "failed_tool")
    expected = {
        "tool_call_count": len(tools),
        "turn_count": len(played.requests),
        "total_tool_errors": errors,
        "tool_success_rate": pytest.approx(1 - errors / len(tools)),
        "session_had_errors": errors,
    }
    assert scores_of(played) == expected | ({"tool_is_error": 1} if errors else {})
    assert {name: played.root[f"turntrace.score.{name}"] for name in expected} == expected


@on("streamed")
def test_the_first_token_is_the_first_content_not_the_opening_of_the_stream(played):
    assert all(request["stream"] for request in played.requests), "the app must stream from the model"
    for call in played.of_type("generation"):
        first_token = call["turntrace.time_to_first_token"]
        assert FIRST_TOKEN_DELAY <= first_token <= (call.end_ns - call.start_ns) / 1e9 + 1e-6
        started = datetime.fromisoformat(call["langfuse.observation.completion_start_time"])
        assert started.timestamp() == pytest.approx(call.start_ns / 1e9 + first_token, abs=0.002)


@on("stream_dropped")
def test_a_dropped_stream_does_not_adopt_the_next_run(played):
    dropped, following = played.roots
    assert dropped.trace_id != following.trace_id
    assert dropped.outcome in ("ok", "cancelled")
    played.assert_shape(following, ONE_TOOL)


@on("stream_closed")
def test_a_closed_stream_is_cancelled(played):
    assert played.root.outcome == "cancelled"
    assert outcomes(played.spans) <= {"ok", "cancelled"}


@on("parallel_tools")
def test_parallel_tools_are_siblings(played):
    played.assert_shape(played.root, [RUN, CHAT, "    execute_tool *", "    execute_tool *", CHAT])
    assert sorted(tool.name.rpartition("_")[2].split()[-1] for tool in played.of_type("tool")) == [
        "forecast",
        "lookup",
    ]


@on("model_in_tool")
def test_a_tools_own_model_call_is_under_the_tool(played):
    played.assert_shape(played.root, [RUN, CHAT, LOOKUP, "      chat gpt-4o-mini", CHAT])
    assert played.of_type("tool")[0].children[0]["turntrace.purpose"] == "tool"


@on("many_users")
def test_users_served_at_once_stay_apart(played):
    *served, later = played.roots
    assert sorted(root["user.id"] for root in served) == ["u0", "u1", "u2"]
    for root in served:
        user = root["user.id"]
        played.assert_shape(root, ONE_TOOL)
        assert values(root.walk(), "user.id") == {user}
        assert values(root.walk(), "session.id") == {f"session-of-{user}"}
        calls = [span for span in root.walk() if span.type == "generation"]
        assert all(f"many_users_{user[1]}_" in call["gen_ai.response.id"] for call in calls)
    assert not values(later.walk(), "user.id") & values(served, "user.id")
    assert not values(later.walk(), "session.id") & values(served, "session.id")


@on("sdk_session")
def test_the_sdks_session_is_on_every_span_and_numbers_the_prompts(played):
    assert values(played.spans, "session.id") == {"chat-7"}
    assert [root["turntrace.prompt_number"] for root in played.roots] == [1, 2]


@on("sdk_session", needs=["users"])
def test_the_sdks_user_is_on_every_span(played):
    assert values(played.spans, "user.id") == {"grace"}


@on("failed_tool")
def test_a_run_that_recovers_from_a_failed_tool_is_ok(played):
    played.assert_shape(played.root, [RUN, CHAT, "    execute_tool *broken", CHAT, LOOKUP, CHAT])
    assert [span.name.endswith("broken") for span in played.spans if span.outcome != "ok"] == [True]
    assert played.of_type("tool")[0].outcome == "error"


@on("failed_model")
def test_a_refused_model_call_fails_with_its_run(played):
    assert played.root.outcome == "error"
    assert outcomes(played.of_type("generation")) == {"error"}
    assert len(played.of_type("generation")) == len(played.requests)


@on("subagent")
def test_a_subagent_is_under_its_tool_and_shares_session_and_user(played):
    helper = ["      invoke_agent helper", *(f"      {line}" for line in ONE_TOOL[1:])]
    after = [CHAT, "    execute_tool *forecast", CHAT]
    played.assert_shape(played.root, [RUN, CHAT, "    execute_tool *", *helper, *after])
    assert outcomes(played.spans) == {"ok"}
    assert values(played.spans, "user.id") == {"ada"}
    assert values(played.spans, "session.id") == {
        "chat-8" if played.sdk.has("sessions") else played.root.get("session.id")
    }
    assert played.root.end_ns >= max(span.end_ns for span in played.spans)


@on("handoff")
def test_a_handoff_is_a_tool_after_which_another_agent_makes_the_calls(played):
    played.assert_shape(played.root, [RUN, CHAT, "    execute_tool *", CHAT, LOOKUP, CHAT])
    agents = [call["gen_ai.agent.name"] for call in played.of_type("generation")]
    assert agents == [played.sdk.agent_name, "specialist", "specialist"]
    assert outcomes(played.spans) == {"ok"}


@on("approval")
def test_an_approved_tool_runs_once_and_nothing_fails(played):
    assert played.output == ANSWER
    assert outcomes(played.spans) <= {"ok", "paused"}
    assert [tool.outcome for tool in played.of_type("tool")].count("ok") == 1
    assert played.roots[-1].outcome == "ok"


@on("approval", needs=["pausing"])
def test_waiting_for_approval_is_a_pause_within_one_prompt(played):
    paused, resumed = played.roots
    assert paused.outcome == "paused"
    (waiting,) = (span for span in paused.walk() if span.type == "tool")
    assert (waiting.name, waiting.outcome) == ("execute_tool lookup", "paused")
    assert waiting.parent.type == "generation"
    assert paused["turntrace.prompt_number"] == resumed["turntrace.prompt_number"]
    assert paused.get("session.id") == resumed.get("session.id")


@on("cancelled_in_model")
def test_a_timeout_ends_the_call_and_the_run_as_cancelled(played):
    played.assert_shape(played.root, [RUN, CHAT])
    assert outcomes(played.spans) == {"cancelled"}


@on("cancelled_in_tool")
def test_a_timeout_ends_the_tool_and_the_run_as_cancelled(played):
    played.assert_shape(played.root, [RUN, CHAT, LOOKUP])
    assert outcomes([played.root, *played.of_type("tool")]) == {"cancelled"}
    assert outcomes(played.of_type("generation")) == {"ok"}


@on("structured_output", "validation_retry")
def test_structured_output_and_its_retries_stay_in_one_run(played):
    assert played.output == WEATHER
    assert played.root.outcome == "ok"
    assert len(played.of_type("agent")) == 1
    assert len(played.requests) >= (2 if played.name == "validation_retry" else 1)


@on("steps")
def test_the_users_own_nodes_are_steps(played):
    played.assert_shape(played.root, played.sdk.steps)
    assert played.of_type("chain") + played.of_type("retriever")


@on("off_wire")
def test_a_model_off_the_wire_is_a_generation_without_usage(played):
    assert (played.output, played.requests) == (ANSWER, [])
    played.assert_shape(played.root, [RUN, "  chat*"])
    assert outcomes(played.spans) == {"ok"}
    assert not [key for key in played.of_type("generation")[0].attributes if key.startswith("gen_ai.usage")]


@on("own_hooks")
def test_the_sdks_own_hooks_still_fire(played):
    assert played.output


@on("default_privacy", needs=["compaction"])
def test_compaction_is_marked_and_makes_no_prompt_of_its_own(played):
    summaries = {request["id"] for request in played.requests if request["agent"] is None}
    marked = [span for span in played.spans if span.get("turntrace.purpose") == "compaction"]
    assert summaries and values(marked, "gen_ai.response.id") == summaries
    assert [root.type for root in played.roots] == ["agent"] * 4


@on("app_provider")
def test_the_apps_provider_and_ours_do_not_mix(played):
    assert played.output["undisturbed"] and played.output["parent_of_query"] == "request"
    assert "turntrace" not in played.output["scopes"]
    sampled, unsampled = played.roots
    assert (sampled.parent_id, unsampled.parent_id) == (played.result["notes"]["request"], f"{0xDEF:016x}")
    for root in played.roots:
        played.assert_shape(root, ONE_TOOL)
        assert root["langfuse.internal.is_app_root"] is True


@on("restarted")
def test_a_run_carries_the_prompt_and_the_final_answer(played):
    assert PROMPT in played.root["input.value"]
    assert played.root["output.value"] == ANSWER


@on("target_moved")
def test_an_adapter_whose_target_has_moved_steps_aside(played):
    assert played.output == ANSWER
    (warning,) = played.launch.warnings
    assert f"the {played.sdk.adapter} adapter is off" in warning
    assert not [span for span in played.spans if span.type == "agent" and not span.get("turntrace.inferred")]
    assert len(played.of_type("generation")) == (len(played.requests) if played.sdk.has("wire") else 0)
