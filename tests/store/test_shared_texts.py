"""The store keeps each message once, and gives every request back whole."""

import json
import os
import random

import pytest

from tests.destinations.destinations import destination_for, flush, settings_for, span
from tests.support.snapshots import spans_in
from turntrace.store import files, writer
from turntrace.store.index import Filter
from turntrace.store.reader import Store
from turntrace.store.search import search

KEY = "gen_ai.input.messages"


def requests(turns, size, seed=1):
    chance, history = random.Random(seed), []
    for _ in range(turns):
        for role in ("user", "assistant"):
            history.append({"role": role, "content": chance.randbytes(size // 2).hex() + "é"})
        yield json.dumps(history, separators=(",", ":"), ensure_ascii=False)


def write(destination, texts):
    for text in texts:
        flush(destination, span("chat", {KEY: text}, trace_id=7))


def store():
    return Store(settings_for().directory)


def read():
    found = store()
    return [each.attributes[KEY] for segment in found.segments for each in found.spans_in(segment)]


def test_200_turns_take_little_more_than_their_text():
    write(destination_for(), requests(200, 1000))
    assert sum(each.size for each in files.segments(store().directory, "")) < 800_000
    assert read() == list(requests(200, 1000))
    assert len(spans_in(*store().directory.glob("traces-v1/*.otlp"))) == 200  # It is still OTLP.


@pytest.mark.parametrize("seed", range(5))
def test_any_text_reads_back_across_segments(monkeypatch, seed):
    monkeypatch.setattr(writer, "MAX_SEGMENT_BYTES", 20_000)
    chance, text, texts = random.Random(seed), '[{"role"', []
    for _ in range(60):
        pieces = chance.choices(['{"role"', ",", "]", "é", "a" * 700, "語" * 400], k=chance.randrange(8))
        start = chance.choice([0, 0, chance.randrange(len(text) + 1)])
        text = text[start : chance.choice([None, -1, 3000])] + "".join(pieces)
        text = chance.choice(["", '[{"role"']) + text
        texts.append(text)
    write(destination_for(), texts)
    assert sorted(read()) == sorted(texts)


@pytest.mark.parametrize("harm", [os.remove, lambda path: os.truncate(path, os.path.getsize(path) - 500)])
def test_nothing_refers_to_text_that_was_pruned_or_torn(harm):
    destination, texts = destination_for(), list(requests(6, 1000))
    write(destination, texts[:3])
    harm(store().segments[0].path)
    write(destination, texts[3:])
    assert sorted(read()) == sorted(([] if harm is os.remove else texts[:2]) + texts[3:])


def test_search_finds_a_message_in_each_trace_that_shares_it():
    destination, (text,) = destination_for(), requests(1, 2000)
    for trace_id in (1, 2):
        flush(destination, span("chat", {KEY: text}, trace_id=trace_id))
    assert len(search(store(), Filter(), 10, words=text[100:140])) == 2
