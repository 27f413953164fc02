"""Ordering and searching traces, cost over time, and what changed between two calls."""

import json
import random
import time

import pytest

import turntrace
from tests.cli.stored import hex_id, span, store
from turntrace.settings.load import load_settings
from turntrace.store.changes import MAX_DIFF_LINES, change_since, earlier_calls
from turntrace.store.conversation import said_by, said_to
from turntrace.store.index import Filter, row_of
from turntrace.store.reader import Store
from turntrace.store.search import search
from turntrace.store.timeline import MAX_PERIODS, Timeline
from turntrace.store.trace import StoredTrace


def history(*texts, system="Be brief."):
    said = [("system", system), *(("user", text) for text in texts)]
    messages = [{"role": role, "parts": [{"type": "text", "content": text}]} for role, text in said]
    return json.dumps(messages, ensure_ascii=False)


def test_search_orders_filters_and_finds_words_in_any_case():
    traces = {}
    for name, age, seconds, cost, words in [
        ("old", 900, 50, 0.2, 'Say "Grüß Gott"'),
        ("dear", 600, 1, 0.9, r"Open C:\Temp"),
        ("new", 300, 9, 0.1, "Hello"),
    ]:
        run = span(f"invoke_agent {name}", seconds=seconds, age=age, session=name)
        traces[name] = [span("chat m", run, cost=cost, prompt=history(words)), run]
        store(traces[name])

    def names(keep=None, limit=9, **options):
        found = search(Store(load_settings({}).directory), keep or Filter(), limit, **options)
        return [each.root.subject for each in found]

    assert names() == names(words="be BRIEF ") == ["new", "dear", "old"]
    assert names(order="cost") == ["dear", "old", "new"]
    assert names(order="duration", limit=2) == ["old", "new"]
    assert names(words='"GRÜß gott"') == names(Filter(session="old"), words="brief", limit=1) == ["old"]
    assert names(words=r"c:\temp") == names(words=hex_id(traces["dear"])[:9]) == ["dear"]
    assert names(words="gen_ai") == []


def test_an_old_id_that_starts_with_the_words_does_not_hide_a_newer_trace():
    old, new = span("invoke_agent old", age=900), span("invoke_agent got 404", age=9)
    old.trace_id = int("404".ljust(32, "1"), 16)
    store([old, new])
    (found,) = search(Store(load_settings({}).directory), Filter(), 1, words="404")
    assert found.root.subject == "got 404"


@pytest.mark.parametrize("ending", ["timed out", "ist zu groß"])
def test_search_finds_the_last_words_of_a_long_text(ending):
    other = span("invoke_agent other", prompt="a" * 2000 + ending[-1])
    store([other, span("invoke_agent wanted", prompt="b" * 2000 + ending)])
    found = search(Store(load_settings({}).directory), Filter(), 9, words=ending)
    assert [each.root.subject for each in found] == ["wanted"]


@pytest.mark.parametrize("seconds", [1, 500, 90_000, 10**8])
def test_a_timeline_loses_no_cost_in_any_order(seconds):
    chance = random.Random(seconds)
    calls = [span(f"chat m{n % 3}", age=chance.uniform(0, seconds), cost=1) for n in range(300)]
    timeline = Timeline(map(row_of, calls))
    periods = dict(timeline.periods())
    assert len(periods) <= MAX_PERIODS
    assert [each.known_cost for each in timeline.by_model().values()] == [100, 100, 100]
    local = [(at := call.start_ns // 10**9) + time.localtime(at).tm_gmtoff for call in calls]
    for start, period in periods.items():
        inside = sum(start <= each < start + timeline.seconds for each in local)
        assert sum(each.known_cost for each in period.values()) == inside


def changed(before, after):
    run = span("invoke_agent a")
    helper = span("invoke_agent helper", run, 1.5)
    first, second = (
        span("chat m", run, 0, prompt=before, input=9),
        span("chat m", run, 2, prompt=after, input=5),
    )
    trace = StoredTrace([run, first, helper, span("chat m", helper, prompt=history("aside")), second])
    earlier = earlier_calls(trace)
    assert {key: each.source for key, each in earlier.items()} == {second.span_id: first}
    return change_since(earlier[second.span_id], trace.spans[-1])


@pytest.mark.parametrize(
    ("after", "counts", "diff"),
    [
        (history("a", "b", "c", "d"), (1, 0, 0), []),
        (history("a", "B", "c", "d"), (1, 1, 0), ["-b", "+B"]),
        (history("b", "c", "d", "e"), (2, 0, 1), ["-a"]),
        (history("a", "b", "c", system="Be brief.\n12:01"), (0, 0, 0), [" Be brief.", "+12:01"]),
        (history("[truncated: 2 earlier messages]", "c", "d"), (0, 0, 0), []),
    ],
)
def test_a_change_counts_messages_and_shows_what_was_rewritten(after, counts, diff):
    change = changed(history("a", "b", "c"), after)
    assert ((change.added, change.edited, change.removed), change.diff) == (counts, diff)
    assert change.added_tokens == -4 and change.system_changed == ("12:01" in after)


def test_one_new_line_in_a_long_prompt_is_the_whole_diff_and_a_long_diff_is_cut():
    rules = [f"rule {number}" for number in range(5000)]
    before = history(system="\n".join(rules))
    assert changed(before, history(system="\n".join(["new", *rules]))).diff == ["+new", " rule 0"]
    assert changed(before, history(system="other")).diff[MAX_DIFF_LINES:] == [" …"]


@pytest.mark.parametrize(
    "value",
    [
        [{"page_content": "Oslo is cold", "type": "Document"}],
        {"role": "admin", "name": "Al"},
        {"messages": [{"type": "human", "content": "Hi"}], "plan": "Greet"},
        [],
    ],
)
def test_a_steps_values_are_shown_whole_however_much_they_look_like_messages(value):
    with turntrace.capture(privacy="full-debug") as captured:
        turntrace.step(lambda type: value)("refund")
    step = StoredTrace(captured.spans).root
    assert [json.loads(said.text) for said in said_to(step) + said_by(step)] == [{"type": "refund"}, value]


@pytest.mark.parametrize(
    "part",
    [
        {"type": "tool_call", "name": "find", "arguments": "Oslo"},
        {
            "type": "server_tool_call",
            "name": "find",
            "server_tool_call": {"type": "find", "arguments": "Oslo"},
        },
        {"type": "function", "function": {"name": "find", "arguments": "Oslo"}},
        {"function": {"name": "find", "arguments": "Oslo"}},
    ],
)
def test_a_tool_call_is_shown_with_its_name_and_arguments_in_every_shape(part):
    call = span("chat m", answer=json.dumps([{"role": "assistant", "parts": [part]}]))
    assert [said.text for said in said_by(StoredTrace([call]).root)] == ["find Oslo"]
