"""No reply is held without bound, and a download is not held at all."""

import gzip
import tracemalloc

import httpx
import pytest
import requests

import turntrace
from tests.transports.checks import assert_whole, outcome, the_call, tokens
from tests.transports.clients import NO_CERTIFICATES
from tests.transports.server import Answer, streamed
from tests.wire.samples import CHAT, CONVERSE, JSON, OLLAMA
from turntrace.pipeline.worker import worker
from turntrace.wire import reader

MB = 1 << 20
FILLER = b"x" * MB


@pytest.fixture
def small_limit(monkeypatch):
    monkeypatch.setattr(reader, "MAX_REPLY_BYTES", 2 * MB)


def read(server, sample, answer):
    server.will(answer)
    body = sample.request | {"stream": True}
    with httpx.stream("POST", server.url + sample.path, json=body, verify=NO_CERTIFICATES) as response:
        return sum(map(len, response.iter_raw()))


def assert_marked(span):
    assert span.attributes["turntrace.reply.too_large"] is True
    assert span.attributes["turntrace.usage.missing"] == "too_large"
    assert (outcome(span), tokens(span)) == ("ok", None)


@pytest.mark.parametrize(
    ("sample", "start"),
    [
        (CHAT, b'{"id":"'),
        (CHAT, b'data: {"id":"'),
        (OLLAMA, b'{"model":"'),
        (CONVERSE, b"\x7f\0\0\0\0\0\0\0"),
    ],
    ids=["body", "event", "line", "frame"],
)
def test_reading_stops_at_the_limit_and_the_app_gets_everything(server, captured, small_limit, sample, start):
    assert read(server, sample, Answer([start, *[FILLER] * 3], sample.content_type)) == len(start) + 3 * MB
    assert_marked(the_call(captured))


def test_a_compressed_reply_is_not_unpacked_past_the_limit(server, captured, small_limit):
    read(server, CHAT, streamed(CHAT))
    packed = gzip.compress(b'{"id":"' + FILLER * 100)
    worker.drain()  # The first call's imports are no part of the peak.
    tracemalloc.start()
    try:
        read(server, CHAT, Answer([packed], headers={"content-encoding": "gzip"}))
        assert_marked(captured.spans[-1])
        assert tracemalloc.get_traced_memory()[1] < 30 * MB
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("privacy", ["metadata-only", "full-debug"])
def test_finished_events_count_only_if_their_content_is_kept(server, monkeypatch, privacy):
    monkeypatch.setattr(reader, "MAX_REPLY_BYTES", MB)
    words = b'data: {"choices":[{"index":0,"delta":{"content":"%b"}}]}\n\n' % FILLER[:50_000]
    first, *rest = CHAT.chunks()
    with turntrace.capture(privacy=privacy) as captured:
        read(server, CHAT, Answer([first, *[words] * 60, *rest], CHAT.content_type))
    if privacy == "full-debug":
        assert_marked(the_call(captured))
    else:
        assert_whole(the_call(captured), CHAT, streamed=True)


@pytest.mark.parametrize(
    ("path", "content_type", "headers"),
    [
        ("/survey/responses/responses.json", JSON, {}),
        ("/survey/responses/resp_7.csv", "text/csv", {}),
        ("/survey/responses/resp_7", JSON, {"content-disposition": "attachment"}),
    ],
)
def test_a_download_that_looks_like_a_fetch_is_not_read(
    server, captured, monkeypatch, path, content_type, headers
):
    fed = []
    monkeypatch.setattr(reader.ReplyReader, "feed", lambda self, chunks, times: fed.extend(chunks))
    server.will(Answer([FILLER], content_type, headers=headers))
    assert requests.get(server.url + path).content == FILLER
    assert not captured.spans
    assert not fed
