import json
import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from turntrace.cli.time_option import Moment
from turntrace.render.text import compact, duration, money, new_console
from turntrace.render.trace import draw
from turntrace.store.files import segments
from turntrace.store.trace import StoredTrace

from .stored import hex_id, said, span, store, trip

HOSTILE = "[red]x[/red] \x1b]0;title\x07\x1b[2J\x9b1m \u202e :smile:"


def test_show_draws_the_latest_trace_on_a_time_axis(cli):
    store(trip(age=600), latest := trip())
    heading, session, *lines = cli("show").lines
    assert heading.startswith(f"trace {hex_id(latest)}")
    assert [session, *lines] == [
        "                        0 ────────────── 2.00s ────────── 4.00s   time      cost",
        "invoke_agent planner    ███████████████████████████████████████  4.00s",
        "├ chat gpt-5            ░░░░░░░░░░██████████                     2.00s   $0.0200",
        "│ │ turn 1 · first token 1.00s · 300 in · 1,000 cached · 200 cache write",
        "│ │ 90 out (40 thinking)",
        "│ └ execute_tool search                     █████████            1.00s",
        "│     error: TimeoutError",
        "└ chat local-llama                                   ██████████  1.00s         ?",
        "    turn 2 · 10 in · 5 out",
        "─" * 80,
        "2 model calls · 1 tool call · 1 error · $0.0200+ · 1 call of unknown cost",
        "cache saved $0.00500",
        "tokens: 310 in · 1,000 cached · 200 cache write · 95 out (40 thinking)",
        "",
        "Content and error text were not captured: set TURNTRACE_LOCAL_PRIVACY=full-debug",
    ]


def test_a_trace_is_found_by_the_start_of_its_id_across_processes(cli):
    spans = trip(age=600)
    store(spans[:2])
    store(spans[2:], trip())
    for typed in (hex_id(spans)[:8].upper(), f"http://localhost/project/p/traces/{hex_id(spans)}?a=b"):
        shown = json.loads(cli("show", typed, "--json").out)
        assert [(each["trace_id"], each["name"]) for each in shown] == [
            (hex_id(spans), spans[index].name) for index in (3, 0, 1, 2)
        ]


def test_too_short_an_id_is_refused(cli):
    first, second = span("chat a"), span("chat b")
    first.trace_id, second.trace_id = 0xAB << 120, 0xAC << 120
    store([first], [second])
    assert "2 traces" in cli("show", "a", status=1).err
    assert "chat b" in cli("show", "ac").out


def test_runs_under_one_foreign_parent_are_one_trace_however_far_apart(cli):
    foreign = span("invoke_agent elsewhere", age=7200)
    store([span("invoke_agent early", foreign)])
    (early,) = segments(Path(os.environ["TURNTRACE_DIR"]))
    os.utime(early.path, ns=(foreign.end_ns, foreign.end_ns))
    store([span("invoke_agent late", foreign, 7000)])
    assert len(json.loads(cli("show", "--json").out)) == 2


@pytest.mark.parametrize(
    ("arguments", "status"),
    [(["show", "ffffffff"], 1), (["show", "no id"], 1), (["usage", "--since", "soon"], 2), (["shw"], 2)],
)
def test_a_mistake_is_one_line(cli, arguments, status):
    store(trip())
    result = cli(*arguments, status=status)
    assert (result.out, result.err.count("\n")) == ("", 1)


def test_an_empty_store_says_how_to_fill_it(cli, send_to, otlp):
    assert "turntrace run" in cli("show", status=1).err
    send_to(otlp)
    assert "TURNTRACE_DESTINATIONS=otlp,local" in cli("show", status=1).err
    for command in ("list", "usage"):
        result = cli(command, "--json")
        assert json.loads(result.out) == [] and "TURNTRACE_DESTINATIONS=otlp,local" in result.err


def test_list_is_newest_first_and_can_be_narrowed(cli):
    old, new, clean = trip(age=7200, session="a"), trip(session="b"), [span("chat m", age=600)]
    store(old, clean, new)

    def listed(*options):
        return [each["trace_id"] for each in json.loads(cli("list", "--json", *options).out)]

    assert listed() == [*map(hex_id, (new, clean, old))]
    assert listed("-n", "1") == listed("--errors", "--since", "1h") == [hex_id(new)]
    assert listed("--session", "a") == [hex_id(old)]
    assert " ".join(cli("list").lines[1].split()[3:]) == "planner 4.00s 2 1 1605 $0.0200+ ok 1 err"


def test_escape_codes_and_markup_stay_text(cli):
    run = span(f"invoke_agent {HOSTILE}", session=HOSTILE, prompt=said("user", HOSTILE))
    store([span(f"chat {HOSTILE}", run, error=HOSTILE), run])
    for command in (
        ["show"],
        ["list"],
        ["usage"],
        ["usage", "--csv"],
        ["show", "--json"],
        ["usage", "--json"],
    ):
        out = cli(*command).out
        assert "[red]x" in out and not set(out) & set("\x1b\x07\x9b\u202e😄"), command


def test_colour_is_for_terminals_that_want_it(cli):
    store(trip())
    assert "\x1b" not in cli("show").out
    os.environ.update(FORCE_COLOR="1", TERM="xterm")
    os.environ.pop("NO_COLOR", None)
    assert "\x1b[36m" in cli("show").out
    os.environ["NO_COLOR"] = "1"
    assert "\x1b[36m" not in cli("show").out


def test_a_large_deep_trace_fits_80_columns_and_a_huge_one_is_visibly_cut(cli):
    spans = [span("invoke_agent 調査エージェント" + "長" * 60, seconds=9000, session="s" * 200)]
    for number in range(699):
        spans.append(
            span(f"chat {'model' * 20}", spans[min(number, 40)], 1, 99, input=10**9, output=1, cost=1234.5)
        )
    store(spans)
    lines = cli("show").lines
    assert max(map(cell_len, lines)) == 80 and sum("100 more spans" in line for line in lines) == 1
    assert sum("█" in line for line in cli("show", "--all").lines) == 700
    assert all(max(map(cell_len, cli(command).lines)) <= 80 for command in ("list", "usage"))


def test_captured_error_text_is_shown_whole_and_once(cli):
    run = span("invoke_agent a", error="APIError", prompt=said("user", "Hi"))
    call = span("chat m", run, error="APIError")
    store([call, run])
    assert cli("show").lines[-1] == "Error text was not captured: set TURNTRACE_LOCAL_PRIVACY=full-debug"
    call.status_message = run.status_message = "APIError: " + "quota " * 30 + "exceeded"
    os.environ["TURNTRACE_DIR"] += "-with-text"
    store([call, run])
    out = cli("show").out
    assert (out.count("APIError"), out.count("exceeded")) == (2, 1) and "not captured" not in out


def test_a_long_message_is_cut_unless_all_is_asked_for(cli):
    store(
        [
            span(
                "chat m",
                prompt=said("user", "incipit " + "word " * 500 + "medium" + "\nword" * 500 + " finis"),
            )
        ]
    )
    short = " ".join(cli("show").out.split())
    assert all(each in short for each in ("incipit", "more characters", "finis")) and "medium" not in short
    assert "medium" in cli("show", "--all").out


@given(
    st.lists(
        st.tuples(st.integers(0, 12), st.integers(0, 2**63), st.integers(0, 2**63)), min_size=1, max_size=12
    )
)
def test_every_span_is_drawn_once_whatever_its_parent_and_times(links):
    spans = [span("chat m", first=0.5) for _ in links]
    for number, (each, link) in enumerate(zip(spans, links, strict=True), 1):
        each.span_id, (each.parent_id, each.start_ns, each.end_ns) = number, link
    assert sorted(each.span_id for each in StoredTrace(spans).spans) == list(range(1, len(spans) + 1))
    with (console := new_console()).capture() as drawn:
        draw(console, StoredTrace(spans))
    assert drawn.get().count("first token") == len(spans)


_JSON = st.recursive(
    st.sampled_from(["user", "tool", "text", "function", "tool_call", "reasoning", 1, None]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(["role", "type", "parts", "content", "function", "messages", "id"]), inner
        )
    ),
)


@given(_JSON)
def test_content_of_any_shape_can_be_drawn(content):
    with (console := new_console()).capture() as drawn:
        draw(
            console,
            StoredTrace([span("chat m", prompt=json.dumps(content), answer=said("assistant", "the end"))]),
        )
    assert drawn.get().endswith("assistant the end\n")


def test_figures_round_without_misleading():
    assert [*map(duration, (0.0001, 0.9996, 59.99, 3600))] == ["<1ms", "1.00s", "1m00s", "1h00m"]
    assert [*map(money, (None, 0, 1e-9, 0.00123, 1234.5))] == [
        "?",
        "$0.00",
        "<$.00001",
        "$0.00123",
        "$1,234.50",
    ]
    assert [*map(compact, (9999, 12_345, 999_999, 2 * 10**9))] == ["9999", "12.3k", "1.0M", "2.0B"]


def test_a_tool_with_no_call_id_is_told_once(cli):
    def message(role, **part):
        return json.dumps([{"role": role, "parts": [{"id": "c1", **part}]}])

    run = span("invoke_agent planner", seconds=4)
    first = span("chat m", run, answer=message("assistant", type="tool_call", name="add", arguments={"a": 1}))
    tool = span("execute_tool add", first, 1)
    tool.attributes |= {"gen_ai.tool.call.arguments": '{"a":1}', "gen_ai.tool.call.result": "two"}
    second = span("chat m", run, 2, prompt=message("tool", type="tool_call_response", response="two"))
    store([first, tool, second, run])
    told = [line.split() for line in cli("show").lines if line.startswith(("call ", "result "))]
    assert told == [["call", "add", '{"a":1}'], ["result", "two"]]


def test_odd_numbers_and_dates_get_an_answer(cli):
    assert "must be a number" in cli("test", "--timeout", "nan", status=2).err
    assert Moment().convert("9999-12-31T23:59-23:00", None, None) == 2**63 - 1


def test_a_tool_that_the_provider_ran_is_given_no_duration(cli):
    call = span("chat m")
    tool = span("execute_tool web_search", call, seconds=0)
    tool.attributes["gen_ai.tool.type"] = "extension"
    store([tool, call])
    (line,) = [each for each in cli("show").lines if "web_search" in each]
    assert line.split()[-1] == "-"
    assert "0ms" not in cli("show", "--span", f"{tool.span_id:016x}").lines[0]
