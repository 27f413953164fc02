import json

import pytest

from tests.cli.stored import hex_id, said, span, store


def prompt(cost, seconds=1, error=None, text="hello", age=60, **labels):
    run = span("invoke_agent desk", seconds=seconds, age=age, **labels)
    call = span(
        "chat gpt-5",
        run,
        0,
        0.5,
        input=10,
        output=1,
        cost=cost,
        agent="desk",
        prompt=said("user", text),
        **labels,
    )
    return [call, span("execute_tool search", call, 0.5, 0.1, error=error, **labels), run]


@pytest.fixture
def traces():
    spans = [
        prompt(1.0, 9, "TimeoutError", age=90, user="ann", tenant="a", release="v1", plan="free"),
        prompt(4.0, 2, "TimeoutError", "A Refund", age=80, user="bob", tenant="a", release="v2", plan="pro"),
        prompt(2.0, 3, "KeyError", age=70, user="ann", tenant="b", release="v2", session="s"),
        prompt(0.5, 1, user="ann", tenant="b", release="v2"),
    ]
    store(*spans)
    return [hex_id(each) for each in spans]


@pytest.mark.parametrize(
    ("options", "figure", "rows"),
    [
        ("--by user", "cost", [("bob", 4), ("ann", 3.5)]),
        ("--by tenant --release v2", "cost", [("a", 4), ("b", 2.5)]),
        ("--by Metadata.Plan", "cost", [("pro", 4), (None, 2.5), ("free", 1)]),
        ("--by release --by user", "cost", [(["v2", "bob"], 4), (["v2", "ann"], 2.5), (["v1", "ann"], 1)]),
        ("--by release,user --user ann --tenant a", "cost", [(["v1", "ann"], 1)]),
        ("--session s", "cost", [("gpt-5", 2)]),
        ("--by agent --by tool", "calls", [(["desk", "search"], 4)]),
        ("--by error", "calls", [("TimeoutError", 2), ("KeyError", 1), (None, 4)]),
        ("--by model --by error", "calls", [(["gpt-5", None], 4)]),
        (
            "--by tool --by error",
            "calls",
            [(["search", "TimeoutError"], 2), (["search", "KeyError"], 1), (["search", None], 1)],
        ),
    ],
)
def test_usage_groups_and_filters_by_labels(cli, traces, options, figure, rows):
    found = json.loads(cli("usage", "--json", *options.split()).out)
    assert [(row["key"], row[figure]) for row in found] == rows


def test_each_grouping_has_a_column_and_a_field(cli, traces):
    by = ("usage", "--by", "release", "--by", "metadata.Plan")
    assert [line.split()[:2] for line in cli(*by).lines[:2]] == [["release", "metadata.Plan"], ["v2", "pro"]]
    assert [line.split(",")[:3] for line in cli(*by, "--csv").lines[:2]] == [
        ["release", "metadata.Plan", "calls"],
        ["v2", "pro", "1"],
    ]
    assert json.loads(cli(*by, "--json").out)[0].items() >= {"release": "v2", "metadata.Plan": "pro"}.items()


@pytest.mark.parametrize(
    "command", ["usage --by colour", "usage --by metadata.", "usage --by tool --by model", "list -f --grep x"]
)
def test_a_question_that_has_no_answer_is_refused(cli, command):
    assert len(cli(*command.split(), status=2).err.splitlines()) == 1


@pytest.mark.parametrize(
    ("options", "order"),
    [
        ("--sort cost", [1, 2, 0, 3]),
        ("--sort duration -n 2", [0, 2]),
        ("--sort cost --user ann --release v2", [2, 3]),
        ("--tenant a", [1, 0]),
        ("--grep refund", [1]),
        ("--grep timeouterror --user ann", [0]),
    ],
)
def test_list_sorts_filters_and_searches(cli, traces, options, order):
    found = json.loads(cli("list", "--json", *options.split()).out)
    assert [row["trace_id"] for row in found] == [traces[at] for at in order]
