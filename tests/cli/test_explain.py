import json

import openai
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

import turntrace
from tests.cli.stored import hex_id, said, span, store, trip
from tests.cli.test_show import HOSTILE
from tests.support import Reply, ToolCall
from turntrace.store.spending import time_by_activity
from turntrace.store.trace import StoredTrace

RULES = "Be brief. " * 300


def miss(cause="system_changed", at="system[0]", cost=0.5):
    facts = {"findings": ["cache_miss"], "miss": cause, "miss_at": at, "missed": 3000, "miss_cost": cost}
    return {key: value for key, value in facts.items() if value is not None}


def content(time, question="Hi"):
    system = [{"type": "text", "content": f"{RULES}It is {time} now. {RULES}"}]
    return {
        "system": json.dumps(system),
        "prompt": said("user", question),
        "answer": said("assistant", "Hello"),
    }


def named(call):
    return f"{call.trace_id:032x}-{call.span_id:016x}"


def turns(*calls, age=60, **labels):
    """A run with a model call for each dict of facts, in the order in which they end."""
    run = span("invoke_agent desk", seconds=2 * len(calls), age=age, **labels)
    facts = [{"input": 4000, "output": 10, "cost": 1.0, **labels, **each} for each in calls]
    return [*(span("chat gpt-5", run, 2 * at, **each) for at, each in enumerate(facts)), run]


def with_tools(spans, name, outcomes, finding_at, code):
    tools = [
        span(f"execute_tool {name}", call, 1, 0.5, error=error)
        for call, error in zip(spans, outcomes, strict=False)
    ]
    tools[finding_at].attributes["turntrace.findings"] = [code]
    if code == "loop":
        tools[finding_at].attributes["turntrace.loop.length"] = 1
    return [*tools, *spans]


def rows(cli, *options):
    return json.loads(cli("explain", "--json", *options).out)


def test_findings_are_merged_by_cause_and_the_dearest_comes_first(cli):
    old = turns({}, miss("tools_changed", "tools[1]", 0.7), age=7200, release="v1")
    new = turns({}, miss(), miss(), miss(at="system[1]", cost=None), release="v2")
    new[-1].attributes["turntrace.findings"] = ["cache_miss"]  # A root only lists them.
    store(old, new, trip())
    first, second = rows(cli)
    assert [first[name] for name in ("code", "count", "cost", "cause", "at", "trace_id", "labels")] == [
        *("cache_miss", 3, 1.0, "system_changed", "system[0]", hex_id(new), {"release": "v2"})
    ]
    assert (second["at"], second["cost"], second["cost_is_lower_bound"]) == ("tools[1]", 0.7, False)
    assert rows(cli, "--since", "1h") == rows(cli, hex_id(new)[:8]) == [first]
    assert rows(cli, "--release", "v1") == [second]
    shown = cli("explain").out
    assert "$1.0000+  cache miss: the system prompt changed at system[0] and 1 other place" in shown
    assert first["advice"] in shown
    assert "TURNTRACE_LOCAL_PRIVACY" in shown


def test_every_kind_of_finding_has_a_price(cli):
    amounts = json.dumps({"input": 0.3, "input_cached_tokens": 0.01})
    large = {
        "findings": ["large_result"],
        "added_by": "read",
        "added": 1500,
        "cached": 1000,
        "amounts": amounts,
    }
    store(
        with_tools(turns(*[{}] * 7), "poll", [None] * 5, 4, "loop"),
        with_tools(turns(*[{"cost": 2.0}] * 7), "fetch", [None, *["KeyError"] * 4, None], 3, "failing_tool"),
        turns({"findings": ["truncated"], "cost": 0.25}, large),
    )
    assert [(row["code"], row["at"], row["cost"], row["cost_is_lower_bound"]) for row in rows(cli)] == [
        ("failing_tool", "fetch", 6.0, False),
        ("loop", "poll", 3.0, False),
        ("truncated", None, 0.25, False),
        ("large_result", "read", 0.15, True),
    ]
    assert "error KeyError" in cli("explain").out


@pytest.mark.parametrize(
    ("turns", "wasted"),
    [("a a a a a a a a a b a", 8), ("c a b c a b c a b c a b c a d", 11), ("d ab ab ab ab ab d", 4)],
    ids=["one tool", "a cycle", "two at once"],
)
def test_a_loop_is_charged_for_every_repeat_and_not_for_what_follows(cli, model, turns, wasted):
    script = [Reply(tool_calls=[ToolCall(name) for name in turn]) for turn in turns.split()]
    model.script = [*script, "Done."]
    turntrace.instrument(destinations="local", privacy="full-debug")
    ask = openai.OpenAI().chat.completions.create
    tools = [{"type": "function", "function": {"name": name}} for name in "abcd"]
    messages = [{"role": "user", "content": "Find it."}]
    while (reply := ask(model="gpt-5", messages=messages, tools=tools).choices[0].message).tool_calls:
        messages += [
            reply,
            *({"role": "tool", "tool_call_id": each.id, "content": "No."} for each in reply.tool_calls),
        ]
    turntrace.flush(60)
    (loop,), (trace,) = rows(cli), json.loads(cli("list", "--json").out)
    assert loop["cost"] == pytest.approx(trace["cost"] * wasted / (len(script) + 1))
    assert "> {} -> No." in cli("explain").out


def test_a_healthy_or_empty_store_has_no_rows(cli):
    assert rows(cli) == []
    store(trip())
    assert rows(cli) == []
    assert "No findings." in cli("explain").out
    assert "no stored trace matches" in cli("explain", "--user", "nobody").err


@pytest.mark.parametrize("columns", [50, 80, 120])
def test_the_changed_words_are_shown_from_an_earlier_trace(cli, monkeypatch, columns):
    monkeypatch.setenv("COLUMNS", str(columns))
    old = turns(content("09:15"), age=7200)
    store(old, new := turns(content("17:42") | miss() | {"earlier": named(old[0])}))
    for command in (["explain", "--since", "1h"], ["show", "--span", f"{new[0].span_id:016x}"]):
        lines = cli(*command).lines
        removed, added = ([line for line in lines if line.lstrip().startswith(mark)] for mark in ("- ", "+ "))
        assert "It is 09:15" in removed[0]
        assert "It is 17:42" in added[0]
        assert max(map(cell_len, lines)) <= columns


def test_between_conversations_only_the_calls_own_text_is_shown(cli):
    store(turns(content("Ann's") | miss(), age=90), turns(content("Bob's") | miss()))
    shown = cli("explain").out
    assert "Bob's" in shown
    assert "Ann's" not in shown
    assert "only within one run or session" in shown


def test_changed_tools_are_named_with_content_off(cli):
    spans = turns(
        {"offered": '{"a":10}'}, {"offered": '{"a":10,"extra":25}'} | miss("tools_changed", "tools[1]")
    )
    spans[1].attributes["turntrace.cache.earlier_call"] = named(spans[0])
    store(spans)
    assert "+ a, extra" in cli("explain").out


def test_only_tools_that_are_always_sent_and_never_called_are_unused(cli):
    always = {"idle": 300, "asked": 100, "ran": 100}
    offers = [always | {"sometimes": 50}, always]
    spans = turns(
        *({"offered": json.dumps(each), "request_bytes": 1000, "requested": ["asked"]} for each in offers)
    )
    store([span("execute_tool ran", spans[0])], spans[:1], spans[1:])
    assert json.loads(cli("explain", "--details").out)["unused_tools"] == [
        {"tool": "idle", "agent": None, "requests": 2, "share": 0.3}
    ]
    assert "idle 30%" in cli("explain").out


def test_a_trace_says_where_its_time_and_money_went(cli):
    def call(tokens, cached, cost):
        amounts = {"input": (tokens - cached) / 1000, "input_cached_tokens": cached / 10_000}
        return {
            "input": tokens,
            "cached": cached,
            "cost": cost,
            "first": 0.25,
            "amounts": json.dumps(amounts),
        }

    spans = turns(call(100, 0, 1.0), call(1110, 0, 3.0), call(1220, 1110, 2.0))
    store([span("execute_tool read", spans[0], 1, 0.5), span("execute_tool add", spans[1], 1, 0.5), *spans])
    found = json.loads(cli("explain", hex_id(spans), "--details").out)
    assert found["seconds"] == {
        "first_token": 0.75,
        "generating": 2.25,
        "whole_reply": 0,
        "tools": 1,
        "app": 2,
    }
    assert found["dearest_turn"]["turn"] == 2
    assert found["dearest_result"] == {
        "tools": ["read"],
        "tokens": 1000,
        "calls": 2,
        "cost": pytest.approx(1.1),
    }
    shown = cli("explain", hex_id(spans)).out
    assert "dearest turn: 2" in shown
    assert "dearest tool result: read" in shown


@given(st.lists(st.tuples(st.sampled_from(["chat m", "execute_tool t"]), *[st.integers(0, 9)] * 3)))
def test_each_moment_of_a_trace_is_counted_once(children):
    run = span("invoke_agent a", seconds=5)
    spans = [
        run,
        *(span(name, run, start, length, first=float(first)) for name, start, length, first in children),
    ]
    seconds = time_by_activity(StoredTrace(spans))
    assert min(seconds.values()) >= 0
    assert sum(seconds.values()) == pytest.approx((max(each.end_ns for each in spans) - run.start_ns) / 1e9)


def test_many_problems_keep_to_one_screen_and_names_stay_text(cli):
    for number in range(30):
        store(with_tools(turns({}, {}, {}, user=HOSTILE), f"{number}{HOSTILE}", ["E"] * 3, 2, "failing_tool"))
    shown = cli("explain")
    assert len(shown.lines) < 50
    assert "\x1b" not in shown.out
    assert cli("explain", "--all").out.count("Advice:") == len(rows(cli)) == 30


def test_show_numbers_turns_and_prints_a_changed_system_prompt_as_its_change(cli):
    store(spans := turns(content("09:15"), content("17:42", "Again") | miss()))
    shown = cli("show").out.partition(f"── turn 2 · gpt-5 · $1.0000 · span {spans[1].span_id:016x}"[:41])[2]
    assert "cache miss: the system prompt changed" in shown
    assert "changed since turn 1" in shown
    assert "It is 17:42" in shown
    assert shown.count("Be brief") < 20


def test_a_span_is_shown_in_full_beside_its_sessions_call_before(cli):
    old, new = turns(content("09:15"), age=90, session="s"), turns(content("17:42"), session="s")
    store(old, new, trip(age=5))
    span_id = f"{new[0].span_id:016x}"
    shown = cli("show", "--span", span_id.upper()).out
    assert f"since turn 1 of trace {hex_id(old)[:8]} · system prompt changed" in shown
    assert shown.count("brief") >= 600
    assert "gen_ai.usage.input_tokens" in shown
    (found,) = json.loads(cli("show", hex_id(new), "--span", span_id, "--json").out)
    assert (found["span_id"], found["change"]["earlier"]) == (span_id, f"{old[0].span_id:016x}")
    assert "no span in the store" in cli("show", "--span", "ffff", status=1).err
    assert "give more" in cli("show", "--span", "0", status=1).err
