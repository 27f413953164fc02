"""Where each span lands, and whose it is."""

import asyncio
import random
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.pool import ThreadPool

import pytest
from opentelemetry import baggage
from opentelemetry import context as otel
from opentelemetry.instrumentation.utils import suppress_instrumentation

import turntrace
from tests.support import Reply, ToolCall
from tests.support.records import inside, outcomes, tree, values
from turntrace.adapter import end, start
from turntrace.records import Generation, Identity, Run, Scope, Tool

CHAT = "chat gpt-4o"
TRACE, PARENT = "ab" * 16, "cd" * 8


def asks_for(call_id):
    return Reply(tool_calls=[ToolCall("t", id=call_id)])


def test_a_tool_is_under_the_call_that_asked_for_it_else_under_the_run(captured, model, ask):
    model.script = [asks_for("same"), asks_for("same"), "Inner."]
    with inside(Run(name="a")):
        ask()
        end(start(Tool(name="first", call_id="same")))
        ask()
        with inside(Tool(name="second", call_id="same")):
            ask()
        end(start(Tool(name="unasked", call_id="other")))
    assert tree(captured.spans) == [
        "invoke_agent a",
        f"  {CHAT}",
        "    execute_tool first",
        f"  {CHAT}",
        "    execute_tool second",
        f"      {CHAT}",
        "  execute_tool unasked",
    ]
    assert values(captured.spans, "turntrace.purpose")[5] == "tool"


def test_a_tool_that_ends_before_its_stream_still_finds_it(captured, model, ask):
    model.script = [asks_for("early")]
    with inside(Run(name="a")):
        stream = ask(stream=True)
        end(start(Tool(name="t", call_id="early")))
        list(stream)
    assert tree(captured.spans) == ["invoke_agent a", f"  {CHAT}", "    execute_tool t"]


def test_a_stream_left_open_ends_with_its_run(captured, ask):
    with inside(Run(name="a")):
        stream = ask(stream=True)
    assert outcomes(captured.spans) == ["ok", "cancelled"]
    stream.close()


def test_a_fallback_generation_is_kept_only_if_nothing_crossed_the_wire(captured, ask):
    with inside(Run(name="a")):
        with inside(Generation(fallback=True)):
            ask()
        with inside(Scope(purpose="compaction")), inside(Generation(fallback=True)):
            pass
    assert tree(captured.spans) == ["invoke_agent a", f"  {CHAT}", "  chat"]
    assert values(captured.spans, "turntrace.purpose") == [None, None, "compaction"]
    assert not any("usage" in key for key in captured.spans[2].attributes)


@pytest.mark.parametrize("strongest", range(4))
def test_the_session_comes_from_the_strongest_source(ask, strongest):
    sources = ["context", "sdk", "baggage", "setting"]
    given = [None] * strongest + sources[strongest:]
    token = otel.attach(baggage.set_baggage("session.id", given[2] or ""))
    with (
        turntrace.capture(session_id=given[3]) as captured,
        turntrace.context(session_id=given[0]),
        inside(Run(name="outer", ids=Identity(session_id=given[1]))),
        inside(Run(name="inner", ids=Identity(session_id="made up"))),
    ):
        ask()
    otel.detach(token)
    assert values(captured.spans, "session.id") == [sources[strongest]] * 3


def test_context_labels_every_span_and_nothing_after_it(captured, ask):
    labels = {"user_id": 7, "tags": "vip", "metadata": {"plan": {"seats": 2}}, "name": "checkout"}
    with turntrace.context(**labels), turntrace.context(session_id="s"), inside(Run(name="a")):
        ask()
        assert turntrace.trace_id() == f"{captured.spans[0].trace_id:032x}"
    ask()
    assert turntrace.trace_id() is None
    expected = {
        "session.id": "s",
        "gen_ai.conversation.id": "s",
        "user.id": "7",
        "langfuse.trace.tags": ["vip"],
        "langfuse.trace.metadata.plan": '{"seats":2}',
    }
    for key, value in expected.items():
        assert values(captured.spans, key) == [value, value, None]
    assert values(captured.spans, "langfuse.trace.name") == ["checkout", "checkout", CHAT]


def test_two_users_at_once_keep_their_own_ids(captured):
    async def serve(user):
        with turntrace.context(user_id=user), inside(Run(name=user)):
            await asyncio.sleep(0)
            end(start(Tool(name=user)))

    async def main():
        await asyncio.gather(*(serve(f"user{number}") for number in range(20)))

    asyncio.run(main())
    assert len(captured.spans) == 40
    assert all(span.name.endswith(" " + span.attributes["user.id"]) for span in captured.spans)


def test_prompts_are_numbered_by_session_and_resuming_is_no_new_prompt(captured):
    for session, resumed in [("a", False), ("b", False), ("a", False), ("a", True)]:
        with inside(Run(ids=Identity(session_id=session), resumed=resumed)):
            end(start(Run(name="sub")))
    assert values(captured.spans, "turntrace.prompt_number") == [1, 1, 1, 1, 2, 2, 2, 2]


@pytest.mark.parametrize("switch", [suppress_instrumentation, lambda: turntrace.context(enabled=False)])
def test_recording_can_be_switched_off_for_a_block(captured, ask, switch):
    with switch():
        ask()
    assert captured.spans == []


def test_a_root_joins_traceparent_even_if_that_is_unsampled(captured, ask, monkeypatch):
    monkeypatch.setenv("TRACEPARENT", f"00-{TRACE}-{PARENT}-00")
    ask()
    (span,) = captured.spans
    assert (span.trace_id, span.parent_id) == (int(TRACE, 16), int(PARENT, 16))
    assert span.attributes["langfuse.internal.is_app_root"] is True


def test_a_task_that_outlives_its_run_starts_a_trace_of_its_own(captured):
    async def main():
        with inside(Run(name="first", ids=Identity(user_id="u"))):
            task = asyncio.create_task(later())
        await task

    async def later():
        end(start(Run(name="second")))

    asyncio.run(main())
    assert tree(captured.spans) == ["invoke_agent first", "invoke_agent second"]
    assert values(captured.spans, "user.id") == ["u", None]


@pytest.mark.parametrize("pool_class", [ThreadPoolExecutor, ThreadPool])
def test_a_pool_thread_has_each_task_s_context_and_keeps_none(captured, ask, pool_class):
    with pool_class(1) as pool:
        with inside(Run(name="a", ids=Identity(user_id="u"))), inside(Tool(name="t")):
            list(pool.map(lambda _: ask(), [1]))
        list(pool.map(lambda _: ask(), [1]))
    assert tree(captured.spans) == ["invoke_agent a", "  execute_tool t", f"    {CHAT}", CHAT]
    assert values(captured.spans, "user.id") == ["u", "u", "u", None]


def test_a_failed_tool_is_scored_and_does_not_fail_its_run(captured, ask):
    with inside(Run(name="a")):
        ask()
        end(start(Tool(name="good")))
        end(start(Tool(name="bad")), KeyError("secret"))
        turntrace.score("helpful", 0.5)
    assert outcomes(captured.spans) == ["ok", "ok", "ok", "error"]
    assert captured.spans[3].status_message == "KeyError"
    assert {score.name: score.value for score in captured.scores} == {
        "tool_is_error": True,
        "helpful": 0.5,
        "tool_call_count": 2,
        "turn_count": 1,
        "total_tool_errors": 1,
        "tool_success_rate": 0.5,
        "session_had_errors": True,
    }
    assert captured.spans[0].attributes["turntrace.score.helpful"] == 0.5


def test_recorded_usage_nests_under_the_tool_and_a_zero_cost_is_provided(captured):
    with inside(Run(name="a")), inside(Tool(name="t")):
        turntrace.record_usage("gpt-4o", input_tokens=100, cache_read_tokens=40, output_tokens=5, cost=0)
        turntrace.record_usage(input_tokens=-1)
    assert tree(captured.spans)[2:] == [f"    {CHAT}"]
    attributes = captured.spans[2].attributes
    assert attributes["gen_ai.usage.input_tokens"] == 100
    assert (attributes["gen_ai.usage.cost"], attributes["turntrace.cost.source"]) == (0, "provided")


def test_the_app_s_random_numbers_are_its_own(captured):
    random.seed(1)
    expected = random.random()
    for _ in range(2):
        random.seed(1)
        end(start(Run()))
        assert random.random() == expected
    assert len(captured.traces) == 2
