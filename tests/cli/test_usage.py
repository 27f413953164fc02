import csv
import json
from datetime import date, timedelta
from importlib.metadata import version

from turntrace.cli import price_list

from .stored import span, store, trip


def rows(cli, *options):
    return {row["key"]: row for row in json.loads(cli("usage", "--json", *options).out)}


def test_usage_adds_up_each_model_and_keeps_unknown_cost_apart(cli):
    store(trip(), trip(), [span("chat gpt-5", error="APIError", seconds=9)])
    found = rows(cli)
    assert found["gpt-5"] == {
        "key": "gpt-5",
        "model": "gpt-5",
        "calls": 3,
        "input_tokens": 3000,
        "output_tokens": 180,
        "cache_read_tokens": 2000,
        "cache_write_tokens": 400,
        "reasoning_tokens": 80,
        "cache_hit_rate": 2 / 3,
        "cache_saving": 0.01,
        "cost": 0.04,
        "unknown_cost_calls": 1,
        "unknown_usage_calls": 1,
        "partial_cost_calls": 0,
        "partial_usage_calls": 0,
        "errors": 1,
        "error_rate": 1 / 3,
        "unknown_outcomes": 0,
        "duration_p50": 2,
        "duration_p95": 9,
        "first_token_p50": 1,
        "first_token_p95": 1,
    }
    assert (found["local-llama"]["cost"], found["local-llama"]["unknown_cost_calls"]) == (None, 2)
    drawn = cli("usage")
    assert drawn.lines[1].split()[:-1] == ["gpt-5", "3", "3000", "180", "67%", "$0.0100", "$0.0400+"]
    assert drawn.lines[2].split()[-1] == "?" and "3 calls of unknown cost" in drawn.out


def test_missing_usage_is_null_and_a_free_call_is_zero(cli):
    store([span("chat silent"), span("chat free", input=1, output=1, cost=0.0)])
    found = rows(cli)
    assert (found["silent"]["input_tokens"], found["free"]["cost"]) == (None, 0)


def test_percentiles_are_times_that_calls_really_took(cli):
    store([span("chat m", seconds=seconds, age=200) for seconds in range(1, 101)])
    assert (rows(cli)["m"]["duration_p50"], rows(cli)["m"]["duration_p95"]) == (50, 95)


def test_usage_by_session_agent_and_day_and_since(cli):
    store(old := trip(age=3 * 86_400, session="old"), new := trip(session="new"))
    days = [str(date.fromtimestamp(each[0].start_ns / 1e9)) for each in (old, new)]
    assert set(rows(cli, "--by", "session")) == {"old", "new"}
    assert rows(cli, "--by", "Agent")["planner"]["calls"] == 4
    assert set(days) <= set(rows(cli, "--by", "day"))
    for since in ("2d", "36 hours", "yesterday", str(date.today() - timedelta(1))):
        assert list(rows(cli, "--by", "session", "--since", since)) == ["new"]


def test_a_tool_is_charged_for_the_model_calls_under_it_only(cli):
    run = span("invoke_agent top")
    asking = span("chat m", run, input=100, output=1, cost=1.0)
    tool = span("execute_tool delegate", asking)
    inner = span("invoke_agent helper", tool)
    store([asking, span("chat m", inner, input=7, output=1, cost=0.5), inner, tool, run], trip())
    found = rows(cli, "--by", "tool")
    assert [
        (key, row["calls"], row["input_tokens"], row["cost"], row["errors"]) for key, row in found.items()
    ] == [
        ("delegate", 1, 7, 0.5, 0),
        ("search", 1, None, None, 1),
    ]


def test_formulas_stay_text_in_csv(cli):
    store([span(f"chat {name}") for name in ("=1+1", " @SUM(A1)", '-2,"x"', "plain", "a;=1")])
    table = list(csv.DictReader(cli("usage", "--csv").lines))
    assert {row["model"] for row in table} == {"'=1+1", "' @SUM(A1)", '\'-2,"x"', "plain", "a;'=1"}
    assert {(row["calls"], row["cost"]) for row in table} == {("1", "")}


def test_a_long_table_is_cut_but_its_total_is_whole(cli):
    store([span("chat m", session=f"s{number}", cost=1.0) for number in range(35)])
    out = cli("usage", "--by", "session").out
    assert "$35.00" in out and "5 more rows" in out


def test_a_tool_of_unknown_outcome_gives_no_error_rate(cli):
    run = span("invoke_agent planner")
    unseen = [span(f"execute_tool {name}", run) for name in ("search", "fetch")]
    for each in unseen:
        each.attributes["turntrace.outcome"] = "unknown"
    store([*unseen, span("execute_tool search", run, error="tool_error"), run])
    search = rows(cli, "--by", "tool")["search"]
    assert (search["errors"], search["unknown_outcomes"], search["error_rate"]) == (1, 1, None)
    rates = {words[0]: words[1] for words in map(str.split, cli("usage", "--by", "tool").lines) if words}
    assert (rates["search"], rates["fetch"]) == ("50%+", "?")
    table = {row["tool"]: row for row in csv.DictReader(cli("usage", "--by", "tool", "--csv").lines)}
    assert (table["search"]["unknown_outcomes"], table["search"]["duration_p50"]) == ("1", "1.0")
    assert None not in table["search"]  # No cell is left without a heading.
    assert "outcome unknown" in cli("show").out


def test_usage_and_status_date_the_price_list_and_name_the_models_that_it_lacks(cli, monkeypatch):
    store(trip())
    for command in ("usage", "status"):
        monkeypatch.setattr(price_list, "MAX_AGE_DAYS", 100_000)
        shown = " ".join(cli(command).out.split())
        assert f"List prices: genai-prices {version('genai-prices')}, dated " in shown
        assert (
            "No price for local-llama: try pip install -U genai-prices" in shown and "days old" not in shown
        )
        monkeypatch.setattr(price_list, "MAX_AGE_DAYS", -1)
        assert "so costs may be wrong: pip install -U" in " ".join(cli(command).out.split())


def test_usage_names_no_unpriced_model_that_its_filter_leaves_out(cli):
    store(trip(), [span("chat gpt-5", session="s2", input=10, output=5, cost=0.01)])
    assert "No price for local-llama" in cli("usage", "--session", "s1").out
    assert "No price for" not in cli("usage", "--session", "s2").out
