"""What holds for every format's reply, however it is cut up or damaged."""

import copy
import json
import tracemalloc
from itertools import accumulate, pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import asdict, replace

from tests.wire.samples import ANSWER, ARGUMENTS, CHAT, FRAMES, JSON, SAMPLES, SSE, THOUGHT, encoded
from turntrace import wire
from turntrace.model.calls import RequestedTool
from turntrace.model.messages import Text, Thinking, ToolCall

every_format = pytest.mark.parametrize("sample", SAMPLES.values(), ids=SAMPLES)
ODD_VALUES = [None, True, -1, 1.5, 10**30, float("nan"), "", "odd \ud83d", [], [None], [[1]], {}, {"a": 1}]


@every_format
@pytest.mark.parametrize("content", [False, True])
@pytest.mark.parametrize("streamed", [False, True])
def test_a_reply_gives_its_facts(sample, streamed, content):
    reply = sample.read(sample.chunks(), content) if streamed else sample.read_plain(content=content)
    assert (reply.usage, reply.finish_reasons) == (sample.usage, [sample.finish_reason])
    assert reply.complete and reply.error_type is None
    assert reply.tool_calls == [RequestedTool("weather", "call-1")]
    assert reply.model == (None if sample.api == "bedrock.converse" else "served-model")
    if streamed:
        assert (reply.first_chunk_ns, reply.first_content_ns) == (1, sample.first_content + 1)
    if not content:
        assert (reply.choices, reply.raw) == ([], None)
        return
    (message,) = reply.choices
    thought, text, call = message.parts
    assert (thought, text) == (Thinking(THOUGHT), Text(ANSWER))
    assert call in (ToolCall("weather", "call-1", each) for each in (ARGUMENTS, json.dumps(ARGUMENTS)))
    # Whole, so that a secret that came in two deltas can be masked.
    assert json.dumps(ANSWER) in json.dumps(json.loads(reply.raw))


@every_format
@given(data=st.data(), content=st.booleans(), at_once=st.booleans())
def test_any_chunking_reads_the_same(sample, data, content, at_once):
    events = sample.chunks()
    whole = b"".join(events)
    cuts = sorted(data.draw(st.sets(st.integers(1, len(whole) - 1), max_size=30)))
    chunks = [whole[start:end] for start, end in pairwise([0, *cuts, len(whole)])]
    if at_once:
        reader = wire.reply_reader(sample.api, sample.content_type, 200, content)
        reader.feed(chunks, range(1, len(chunks) + 1))
        reply = reader.finish()
    else:
        reply = sample.read(chunks, content)

    def completing(index):
        return 1 + sum(cut < list(accumulate(map(len, events)))[index] for cut in cuts)

    times = {"first_chunk_ns": completing(0), "first_content_ns": completing(sample.first_content)}
    assert reply == replace(sample.read(events, content), **times)


@every_format
def test_a_stream_cut_anywhere_gives_what_had_arrived(sample):
    whole = b"".join(sample.chunks())
    first_token = len(b"".join(sample.chunks()[: sample.first_content + 1]))
    for length in range(0, len(whole), 23):
        reply = sample.read([whole[:length]], content=length % 2)
        assert reply.error_type is None
        assert reply.finish_reasons or not reply.complete
        assert reply.first_content_ns or length < first_token
        assert reply.usage is None or reply.usage.input == sample.usage.input


@every_format
def test_a_stream_that_stops_keeps_its_text(sample):
    reply = sample.read(sample.chunks()[: sample.text_event + 1], content=True)
    assert not reply.complete
    assert reply.choices[0].parts == [Thinking(THOUGHT), Text("Grüß ")]


@every_format
@given(
    body=st.binary(max_size=60) | st.sampled_from([b"[" * 5000, b"<html>", b"null", b"[1]", b"data: 1\n\n"])
)
def test_an_unknown_body_gives_no_numbers(sample, body):
    for status in (200, 500):
        assert sample.read([body], content=True, status=status).usage is None
    assert wire.read_request(sample.api, sample.path, body) is None


def places(value, path=()):
    children = (
        value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    )
    return [found for key, child in children for found in [(*path, key), *places(child, (*path, key))]]


def with_value(document, path, value):
    inner = document = copy.deepcopy(document)
    for key in path[:-1]:
        inner = inner[key]
    inner[path[-1]] = value
    return document


def assert_sound(usage):
    counts = asdict(usage)
    del counts["server_tools"], counts["quantities"], counts["unstated"]
    assert all(type(count) is int and count >= 0 for count in counts.values())
    assert usage.reasoning <= usage.output and usage.cache_write_1h <= usage.cache_write


@every_format
def test_one_odd_field_does_not_lose_the_usage(sample):
    for index, path in enumerate(places(sample.body)):
        for value in ODD_VALUES[index % 2 :: 2]:
            body = json.dumps(with_value(sample.body, path, value)).encode()
            reply = sample.read([body], content=True, content_type=JSON)
            if path[0].startswith(("usage", "prompt_eval", "eval", "done")):
                assert reply.usage is None or assert_sound(reply.usage) is None
            else:
                assert reply.usage == sample.usage, (path, value)


@every_format
@given(data=st.data(), value=st.sampled_from([each for each in ODD_VALUES if each != "odd \ud83d"]))
def test_one_odd_field_in_a_stream_raises_nothing(sample, data, value):
    path = data.draw(
        st.sampled_from([path for path in places(sample.events) if path[1:] not in ((), ("type",))])
    )
    for content in (False, True):
        reply = sample.read(sample.chunks(with_value(sample.events, path, value)), content)
        if reply.usage is not None:
            assert_sound(reply.usage)
        if path[0] == sample.text_event:
            assert reply.usage == sample.usage


@pytest.mark.parametrize("sample", [each for each in SAMPLES.values() if each.content_type == SSE])
@pytest.mark.parametrize(
    "restyle",
    [
        lambda event: event.replace(b"\r", b"").replace(b"\n", b"\r\n"),
        lambda event: event.replace(b"data: ", b"data:"),
        lambda event: b": keep-alive\n\n: comment\nid: 7\n" + event + b"\n",
        lambda event: event.replace(b'":', b'" : ').replace(b'\\" : ', b'\\":'),
        lambda event: event.replace(b'data: {"', b'data: {\ndata: "'),
    ],
    ids=["crlf", "no-space", "comments", "spaced", "two-data-lines"],
)
def test_every_style_of_event_reads_the_same(sample, restyle):
    for content in (False, True):
        chunks = [*map(restyle, sample.chunks())]
        chunks[0], chunks[-1] = b"\xef\xbb\xbf" + chunks[0], chunks[-1].rstrip()
        reply, clean = sample.read(chunks, content, "text/plain"), sample.read(sample.chunks(), content)
        assert replace(reply, raw=None) == replace(clean, raw=None)


def test_half_an_emoji_and_bad_bytes_leave_the_rest_readable():
    body = encoded(CHAT.body).replace(b"Hmm.", b"\\ud83d \xff \\ud83d\\ude00")
    reply = CHAT.read([body], content=True)
    assert reply.choices[0].parts[:2] == [Thinking("\ufffd \ufffd 😀"), Text(ANSWER)]
    assert reply.usage == CHAT.usage


@every_format
def test_unknown_times_give_no_first_token_time(sample):
    reader = wire.reply_reader(sample.api, sample.content_type, 200, False)
    reader.feed([b"".join(sample.chunks())], [0])
    reply = reader.finish()
    assert (reply.first_chunk_ns, reply.first_content_ns, reply.usage) == (0, 0, sample.usage)


@every_format
def test_with_content_off_memory_does_not_grow_with_the_stream(sample):
    chunks, at = sample.chunks(), sample.text_event
    reader = wire.reply_reader(sample.api, sample.content_type, 200, False)
    reader.feed(chunks[:at], [1] * at)
    tracemalloc.start()
    try:
        for _ in range(50):
            reader.feed([chunks[at]] * 100, [1] * 100)
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    reader.feed(chunks[at:], [1] * len(chunks[at:]))
    assert held < 20_000
    assert reader.finish().usage == sample.usage


@pytest.mark.parametrize("sample", [CHAT, SAMPLES["converse"]], ids=[SSE, FRAMES])
def test_a_huge_event_may_come_in_tiny_chunks(sample):
    text = "x" * 2_000_000
    events = json.loads(json.dumps(sample.events).replace(THOUGHT, text))
    whole = b"".join(sample.chunks(events))
    reply = sample.read((whole[at : at + 50] for at in range(0, len(whole), 50)), content=True)
    assert (reply.usage, reply.choices[0].parts[0]) == (sample.usage, Thinking(text))
