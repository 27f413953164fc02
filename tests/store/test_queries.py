import os
from pathlib import Path

import pytest

from tests.cli.stored import hex_id, said, span, store, trip
from turntrace.store.conversation import turns
from turntrace.store.groups import group_by
from turntrace.store.index import Filter
from turntrace.store.reader import Store


def opened():
    return Store(Path(os.environ["TURNTRACE_DIR"]))


def test_a_trace_is_a_tree_of_typed_spans():
    store(spans := trip())
    trace = opened().find(hex_id(spans)[:8])
    first, second = trace.root.children
    (tool,) = first.children
    assert trace.spans == [trace.root, first, tool, second]
    assert (first.kind, first.subject, first.input, first.cost) == ("call", "gpt-5", 1500, 0.02)
    assert (second.cost, tool.failure, tool.error_text) == (None, ["TimeoutError"], "")
    assert (trace.totals.calls, trace.totals.tools, trace.totals.errors) == (2, 1, 1)


def test_without_an_id_the_latest_trace_is_found_with_its_messages():
    assert opened().find() is None
    store(trip(age=600), [span("chat m", prompt=said("user", "hi"), answer=said("assistant", "hello"))])
    told = [(each.speaker, each.text) for _, new in turns(opened().find()) for each in new]
    assert told == [("user", "hi"), ("assistant", "hello")]


@pytest.mark.parametrize(
    ("keep", "traces"), [(Filter(), 3), (Filter(session="a"), 2), (Filter(session=""), 0)]
)
def test_one_filter_narrows_both_lists_and_groups(keep, traces):
    store(trip(session="a"), trip(session="b"), trip(session="a"))
    found = opened()
    assert len(found.summaries(found.latest_ids(10, keep), keep)) == traces
    groups = group_by(["model"], found.finished_rows(), keep)
    assert sum(group.totals.calls for group in groups.values()) == 2 * traces


def test_each_finished_trace_is_reported_once():
    *children, root = spans = trip()
    store(children)
    read_to = {}
    assert list(opened().newly_finished(read_to)) == []
    store([root])
    assert [list(opened().newly_finished(read_to)) for _ in range(2)] == [[hex_id(spans)], []]
