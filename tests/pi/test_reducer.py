import gc
import random
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

import turntrace
from tests.pi.events import BASE_MS, USAGE, assistant, bare, feed, prompt, streamed, tool, user
from turntrace.pi.reducer import Reducer
from turntrace.pipeline.worker import worker
from turntrace.util.runtime import runtime

START = bare("session_start", id="s1", prompts=0, model={"id": "m1", "provider": "acme"})
OPENING = [START, bare("before_agent_start"), bare("agent_start"), user("Go", 0)]
SHUTDOWN = bare("session_shutdown")


def traced(events, settles=True, **settings):
    with turntrace.capture(**settings) as captured:
        feed(Reducer("pi", settles=settles), events)
    return captured


def of_kind(captured, kind):
    return [span for span in captured.spans if span.attributes["langfuse.observation.type"] == kind]


def endings(spans):
    return [
        (span.attributes["turntrace.outcome"], span.attributes.get("turntrace.terminated_by"))
        for span in spans
    ]


def garbled(events, chance):
    """Some dropped, some repeated, and some moved a little or far."""
    kept = [event for event in events for _ in range(chance.choices((0, 1, 2), (1, 8, 1))[0])]
    places = [
        index + chance.choices((0, 3, 40), (8, 2, 1))[0] * chance.uniform(-1, 1) for index in range(len(kept))
    ]
    return [kept[index] for index in sorted(range(len(kept)), key=places.__getitem__)]


@given(st.integers(0, 2**32), st.booleans())
def test_every_span_ends_once_however_events_are_garbled(seed, settles):
    aside = [bare("session_tree", summaryEntry={"id": "e1", "usage": USAGE}), bare("session_start", id="s2")]
    events = garbled([START, *prompt(0), *aside, *prompt(100), *prompt(200)], random.Random(seed))
    captured = traced([*events, SHUTDOWN], settles, privacy="full-debug" if seed % 2 else "metadata-only")
    spans = captured.spans
    ids = {span.span_id for span in spans}
    assert not runtime.open_spans
    assert len(ids) == len(spans)
    assert all(span.parent_id in ids for span in spans if span.parent_id)
    counted = [
        span
        for span in of_kind(captured, "generation")
        if "gen_ai.usage.input_tokens" in span.attributes and "turntrace.purpose" not in span.attributes
    ]
    ended = [event["message"] for event in events if event["type"] == "message_end"]
    assert len(counted) == len({message["timestamp"] for message in ended if message["role"] == "assistant"})


def test_memory_stays_bounded_when_nothing_ever_ends():
    def flood(reducer, first):
        for at in range(first, first + 1200):
            queued = bare("input", streamingBehavior="steer", text=str(at))
            events = [
                bare("turn_start"),
                bare("after_provider_response", status=500),
                queued,
                tool(str(at))[0],
            ]
            feed(reducer, [*events, bare("message_start", message=assistant(at)), bare("auto_retry_start")])
        worker.drain()
        gc.collect()
        # The privacy gate's caches are bounded too, but take longer to fill.
        snapshot = tracemalloc.take_snapshot().filter_traces([tracemalloc.Filter(False, "*/privacy/*")])
        return sum(trace.size for trace in snapshot.traces)

    turntrace.instrument(destinations="none")
    reducer = Reducer("pi")
    feed(reducer, OPENING)
    tracemalloc.start()
    try:
        # The first flood only fills the bounded caches, which also hold the calls' ids.
        _, before, after = (flood(reducer, first) for first in (0, 1200, 2400))
    finally:
        tracemalloc.stop()
    assert after - before < 120_000
    assert len(runtime.open_spans) <= 514
    feed(reducer, [SHUTDOWN])
    assert not runtime.open_spans


@pytest.mark.parametrize("settles", [True, False])
def test_a_whole_prompt_is_one_trace(settles):
    [trace] = traced([START, *prompt(0)], settles).traces
    assert sorted(span.name for span in trace) == sorted(
        ["invoke_agent pi", "chat", *["chat m1"] * 4, *["execute_tool bash"] * 2]
    )


def test_a_new_prompt_closes_an_unfinished_one():
    captured = traced([*OPENING, *streamed(assistant(4, calls=["a"])), tool("a")[0], *prompt(100)])
    first = captured.traces[0]
    assert endings(first) == [("incomplete", "superseded"), ("ok", None), ("incomplete", "superseded")]
    assert [run.attributes["turntrace.prompt_number"] for run in of_kind(captured, "agent")] == [1, 2]


def test_a_new_prompt_takes_over_from_one_that_was_to_continue():
    waiting = [*OPENING, *streamed(assistant(1)), bare("agent_end", willContinue=True)]
    second = [bare("agent_start"), user("Other", 50), *streamed(assistant(51)), bare("agent_end")]
    runs = of_kind(traced([*waiting, *second], settles=False), "agent")
    assert endings(runs) == [("incomplete", "superseded"), ("ok", None)]


def test_a_stale_agent_end_closes_nothing():
    old = assistant(4, "error")
    events = [*OPENING, *streamed(old), bare("agent_start"), *streamed(assistant(20, calls=["a"]))]
    events += [bare("agent_end", messages=[old]), *tool("a"), *streamed(assistant(30)), bare("agent_end")]
    [trace] = traced(events, settles=False).traces
    assert len(trace) == 5 and endings(trace)[0] == ("ok", None)


def test_a_prompt_that_only_lacks_settling_is_not_incomplete():
    runs = of_kind(traced([*OPENING, *streamed(assistant(1)), bare("agent_end"), SHUTDOWN]), "agent")
    assert endings(runs) == [("ok", None)]


def test_the_hosts_own_timings_win():
    message = assistant(2, ttft=1.5, duration=40.25)
    [chat] = of_kind(traced([*OPENING, *streamed(message), bare("agent_settled")]), "generation")
    assert (chat.start_ns, chat.end_ns - chat.start_ns) == ((BASE_MS + 2) * 10**6, 40_250_000)
    assert chat.attributes["turntrace.time_to_first_token"] == 0.0015


def test_a_nested_tool_is_under_its_caller():
    outer, inner = tool("a"), tool("a/1", parentToolCallId="a")
    first, second = of_kind(traced([*OPENING, outer[0], *inner, outer[1], bare("agent_settled")]), "tool")
    assert second.parent_id == first.span_id


def test_cache_warming_is_counted_once():
    entry = {"type": "usage", "id": "e1", "kind": "cache_warm", "model": "m1", "usage": USAGE}
    [call] = traced([START, *[bare("entry_appended", entry=entry)] * 2]).spans
    assert (call.attributes["gen_ai.usage.input_tokens"], call.attributes["session.id"]) == (100, "s1")


def billed(key, purpose="compaction:soft", model="m1"):
    usage = USAGE | {"cost": {"input": 0.25, "total": 0.25}}
    return bare("model_usage", id=key, purpose=purpose, provider="acme", model=model, usage=usage)


def bills(events):
    keys = ("turntrace.purpose", "gen_ai.request.model", "gen_ai.usage.input_tokens", "gen_ai.usage.cost")
    return [tuple(map(span.attributes.get, keys)) for span in traced([START, *events], settles=False).spans]


def test_a_summary_has_the_sum_of_its_own_calls_and_other_calls_stay_apart():
    entries = [billed("a", model="m0"), billed("b"), billed("c"), billed("d", "compaction:advisor")]
    events = [
        bare("auto_compaction_start"),
        bare("session_compact", compactionEntry={"id": "e1"}, billed=entries),
        bare("auto_compaction_end", result={"summary": "So far"}, billed=[billed("e", "recap")]),
        bare("session_tree", summaryEntry={"id": "e2"}, billed=[billed("f", "branch-summary", "m2")]),
    ]
    assert sorted(bills(events), key=str) == [
        ("branch_summary", "m2", 100, 0.25),
        ("compaction", "m0", 100, 0.25),
        ("compaction", "m1", 100, 0.25),
        ("compaction", "m1", 200, 0.5),
        (None, "m1", 100, 0.25),
    ]


def test_a_summary_that_was_billed_before_its_use_is_not_recorded_again():
    events = [
        bare("entry_appended", entry=billed("a")),
        bare("session_compact", compactionEntry={"id": "e1"}),
    ]
    assert bills(events) == [("compaction", "m1", 100, 0.25)]


@pytest.mark.parametrize(
    "ending",
    [
        bare("auto_compaction_end", action="snapcompact", result={"summary": "Pictures"}),
        bare("session_compact", compactionEntry={"id": "e1"}, fromExtension=True),
        bare("compaction_end", reason="manual", errorMessage="Compaction failed: Nothing to compact"),
    ],
)
def test_compacting_without_a_model_is_no_generation(ending):
    captured = traced([START, bare("compaction_start"), ending])
    assert (captured.spans, captured.logs[-1].name) == ([], "compaction_end")


def sent(messages, **settings):
    events = [*OPENING, bare("context", messages=messages), *streamed(assistant(1)), bare("agent_settled")]
    return of_kind(traced(events, **settings), "generation")[0].attributes


def test_input_has_the_system_transcript_and_the_tools_in_force():
    first = {"role": "system", "content": "Base", "toolsAdded": [{"name": "read"}, {"name": "bash"}]}
    later = {"role": "system", "sections": {"mode": "Plan only"}, "toolsRemoved": [{"name": "bash"}]}
    attributes = sent(
        [first, {"role": "user", "content": "Half an emoji \ud83d"}, later], privacy="full-debug"
    )
    shown = attributes["gen_ai.system_instructions"] + attributes["gen_ai.input.messages"]
    assert all(
        text in shown
        for text in ("Base", "section: mode", "Plan only", "tools removed: bash", "Half an emoji")
    )
    assert (
        "read" in attributes["gen_ai.tool.definitions"]
        and "bash" not in attributes["gen_ai.tool.definitions"]
    )


def test_what_pi_sends_as_user_text_is_not_taken_for_the_users():
    messages = [
        {"role": "compactionSummary", "summary": "MARK"},
        {"role": "custom", "content": "MARK"},
        {"role": "bashExecution", "command": "MARK", "output": "MARK"},
        {"role": "user", "content": "MARK", "synthetic": True},
        {"role": "user", "content": "MARK", "attribution": "agent"},
        {"role": "user", "content": "My own words"},
    ]
    attributes = sent(messages, privacy="conversations")
    assert "My own words" in attributes["gen_ai.input.messages"]
    assert "MARK" not in str(attributes)


@pytest.mark.parametrize(("source", "expected"), [("provided", "provided"), (None, "model-pricing")])
def test_a_cost_of_zero_stands_only_if_it_is_said_to_be_provided(source, expected):
    message = assistant(1, model="gpt-4o", provider="openai", usage=USAGE | {"costSource": source})
    [call] = of_kind(traced([*OPENING, *streamed(message), bare("agent_settled")]), "generation")
    assert call.attributes["turntrace.cost.source"] == expected
    assert (call.attributes["gen_ai.usage.cost"] == 0) == (source == "provided")


def test_parameters_that_are_words_are_kept_and_other_words_are_not():
    payload = {"reasoning.effort": "high", "service_tier": "flex", "instructions": "Obey"}
    events = [bare("before_provider_request", payload=payload), *streamed(assistant(1))]
    [call] = of_kind(traced([*OPENING, *events, bare("agent_settled")]), "generation")
    assert call.attributes["gen_ai.request.reasoning.level"] == "high"
    assert call.attributes["gen_ai.request.service_tier"] == "flex" and "Obey" not in str(call.attributes)
