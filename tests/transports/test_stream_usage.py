"""A chat stream that does not ask for its usage, with TURNTRACE_STREAM_USAGE off and on."""

import asyncio
import zlib

import httpx
import pytest

import turntrace
from tests.transports.checks import assert_whole, generations, the_call, tokens
from tests.transports.clients import drained, resource_for, result
from tests.transports.server import Answer, refusal, streamed
from tests.wire.samples import CHAT, SSE

UNASKED = CHAT.chunks([{key: each[key] for key in each if key != "usage"} for each in CHAT.events[:-1]])


def test_off_alters_nothing_and_says_why_once(server, captured, caplog):
    for _ in range(2):
        server.will(Answer(UNASKED, SSE))
        list(resource_for(CHAT, server).create(**CHAT.request, stream=True))
    assert "stream_options" not in server.last_request
    for span in generations(captured.spans):
        assert (tokens(span), span.attributes["turntrace.usage.missing"]) == (None, "not_requested")
        assert "gen_ai.usage.cost" not in span.attributes
    assert caplog.text.count("TURNTRACE_STREAM_USAGE") == 1


@pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])
@pytest.mark.parametrize("gzip", [False, True], ids=["identity", "gzip"])
def test_on_the_app_sees_the_same_chunks_as_without(server, is_async, gzip):
    async def call():
        stream = await result(resource_for(CHAT, server, is_async).create(**CHAT.request, stream=True))
        return [chunk.to_dict() for chunk in await drained(stream)], stream.response.request.content

    whole = b"".join(CHAT.chunks())
    server.will(
        Answer(UNASKED, SSE), Answer([whole[at : at + 97] for at in range(0, len(whole), 97)], SSE, gzip=gzip)
    )
    untraced = asyncio.run(call())
    with turntrace.capture(stream_usage=True) as captured:
        assert asyncio.run(call()) == untraced
    assert server.last_request == CHAT.request | {"stream": True, "stream_options": {"include_usage": True}}
    assert_whole(the_call(captured), CHAT, streamed=True)


@pytest.mark.parametrize("wbits", [zlib.MAX_WBITS, -zlib.MAX_WBITS], ids=["with a header", "bare"])
def test_on_a_deflated_stream_reaches_the_app(server, wbits):
    packed = zlib.compress(b"".join(CHAT.chunks()), wbits=wbits)
    server.will(Answer([packed[:50], packed[50:]], SSE, headers={"content-encoding": "deflate"}))
    with turntrace.capture(stream_usage=True):
        chunks = list(resource_for(CHAT, server).create(**CHAT.request, stream=True))
    assert len(chunks) == len(UNASKED) - 1


def test_on_a_damaged_compressed_stream_raises_the_clients_own_error(server):
    server.will(Answer([b"not gzip at all"], SSE, headers={"content-encoding": "gzip"}))
    url, request = f"{server.url}/v1/chat/completions", {**CHAT.request, "stream": True}
    with (
        turntrace.capture(stream_usage=True),
        httpx.stream("POST", url, json=request) as response,
        pytest.raises(httpx.DecodingError),
    ):
        response.read()


def test_on_a_stream_read_in_one_go_has_the_same_bytes(server):
    server.will(streamed(CHAT))
    with turntrace.capture(stream_usage=True) as captured:
        response = httpx.post(server.url + CHAT.path, json=CHAT.request | {"stream": True})
    assert response.content == b"".join(UNASKED)
    assert tokens(the_call(captured)) == (40, 60, 0, 20)


def test_on_an_app_that_asks_for_usage_gets_it(server):
    server.will(streamed(CHAT))
    with turntrace.capture(stream_usage=True):
        create = resource_for(CHAT, server).create
        *_, last = create(**CHAT.request, stream=True, stream_options={"include_usage": True})
    assert last.usage.total_tokens == 120


def test_on_a_server_that_rejects_the_option_gets_the_apps_own_request(server):
    server.will(refusal(422), Answer(UNASKED, SSE), Answer(UNASKED, SSE))
    with turntrace.capture(stream_usage=True) as captured:
        for _ in range(2):
            assert (
                len(list(resource_for(CHAT, server).create(**CHAT.request, stream=True))) == len(UNASKED) - 1
            )
    assert [b"stream_options" in body for body in server.bodies] == [True, False, False]
    assert [span.attributes["turntrace.usage.missing"] for span in generations(captured.spans)] == [
        "not_reported"
    ] * 2
