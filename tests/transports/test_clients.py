"""The real openai and anthropic clients: each way of calling behaves as untraced, and is one generation."""

import asyncio
import copy
import functools
import gc
import time

import anthropic
import openai
import pytest

import turntrace
from tests.transports.checks import assert_whole, generations, outcome, retries, the_call, tokens
from tests.transports.clients import SAMPLES, client_for, drained, first, resource_for, result
from tests.transports.server import HANG_UP, STALL, Answer, plain, refusal, streamed
from tests.wire.samples import ANSWER, ANTHROPIC, CHAT, RESPONSES, sse

every_api = pytest.mark.parametrize("sample", SAMPLES.values(), ids=SAMPLES)
both_ways = pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])


def in_a_loop(test):
    return functools.wraps(test)(lambda **arguments: asyncio.run(test(**arguments)))


@every_api
@both_ways
@pytest.mark.parametrize("gzip", [False, True], ids=["identity", "gzip"])
@pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])
@in_a_loop
async def test_a_call_is_one_generation_and_is_unchanged(server, sample, is_async, gzip, stream):
    async def call():
        server.will(streamed(sample, gzip=gzip) if stream else plain(sample.body, gzip=gzip))
        answer = await result(resource_for(sample, server, is_async).create(**sample.request, stream=stream))
        return type(answer), await drained(answer) if stream else answer, server.bodies[-1]

    untraced = await call()
    with turntrace.capture() as captured:
        assert await call() == untraced
    span = the_call(captured)
    assert_whole(span, sample, stream)
    assert span.name == f"chat {sample.request['model']}"
    assert span.attributes["gen_ai.response.id"] == "reply-1"


@every_api
@both_ways
@pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])
@in_a_loop
async def test_a_raw_response_gives_its_headers_and_then_parses(server, captured, sample, is_async, stream):
    options = {"headers": {"x-region": "north"}}
    server.will(streamed(sample, **options) if stream else plain(sample.body, **options))
    create = resource_for(sample, server, is_async).with_raw_response.create
    raw = await result(create(**sample.request, stream=stream))
    assert raw.headers["x-region"] == "north"
    parsed = await result(raw.parse())
    assert len(await drained(parsed)) == len(sample.events) if stream else parsed.id == "reply-1"
    assert_whole(the_call(captured), sample, stream)


@every_api
def test_a_streaming_response_read_by_lines_or_parsed(server, captured, sample):
    server.will(streamed(sample), plain(sample.body))
    create = resource_for(sample, server).with_streaming_response.create
    with create(**sample.request, stream=True) as response:
        assert list(response.iter_lines()) == b"".join(sample.chunks()).decode().splitlines()
    with create(**sample.request) as response:
        assert response.parse().id == "reply-1"
    for span, stream in zip(generations(captured.spans), (True, False), strict=True):
        assert_whole(span, sample, stream)


@in_a_loop
async def test_stream_helpers_keep_their_methods(server, captured):
    samples = (ANTHROPIC, ANTHROPIC, CHAT, RESPONSES)
    server.will(*map(streamed, samples))
    with resource_for(ANTHROPIC, server).stream(**ANTHROPIC.request) as stream:
        assert type(stream) is anthropic.MessageStream
        assert "".join(stream.text_stream) == stream.get_final_text() == ANSWER
    async with resource_for(ANTHROPIC, server, True).stream(**ANTHROPIC.request) as stream:
        assert (await stream.get_final_message()).usage.output_tokens == 20
    with resource_for(CHAT, server).stream(**CHAT.request) as stream:
        assert stream.get_final_completion().choices[0].message.content == ANSWER
    async with resource_for(RESPONSES, server, True).stream(**RESPONSES.request) as stream:
        assert (await stream.get_final_response()).output_text == ANSWER
    for span, sample in zip(generations(captured.spans), samples, strict=True):
        assert_whole(span, sample, streamed=True)


def test_beta_and_structured_calls_are_generations_too(server, captured):
    samples = (ANTHROPIC, CHAT, RESPONSES)
    server.will(*(plain(sample.body) for sample in samples), plain({"input_tokens": 3}))
    claude = client_for(ANTHROPIC, server)
    claude.beta.messages.create(**ANTHROPIC.request)
    resource_for(CHAT, server).parse(**CHAT.request)
    resource_for(RESPONSES, server).parse(**RESPONSES.request)
    claude.messages.count_tokens(model="claude-sonnet-4-6", messages=[])
    for span, sample in zip(generations(captured.spans), samples, strict=True):
        assert_whole(span, sample, streamed=False)


def test_one_shot_iterators_and_images_reach_the_server_untouched(server):
    parts = [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}]
    tools, before = [{"type": "function", "function": {"name": "weather"}}], copy.deepcopy(parts)

    def call():
        server.will(plain(CHAT.body))
        messages = iter([{"role": "user", "content": iter(parts)}])
        resource_for(CHAT, server).create(model="gpt-4o", messages=messages, tools=iter(tools))
        return server.last_request

    untraced = call()
    with turntrace.capture(privacy="full-debug") as captured:
        assert call() == untraced
    assert untraced["messages"][0]["content"] == parts == before
    assert_whole(the_call(captured), CHAT, streamed=False)


def test_starting_twice_still_gives_one_generation(server, captured):
    turntrace.instrument()
    turntrace.instrument()
    server.will(plain(CHAT.body))
    resource_for(CHAT, server).create(**CHAT.request)
    assert_whole(the_call(captured), CHAT, streamed=False)


@every_api
@pytest.mark.parametrize("gzip", [False, True], ids=["identity", "gzip"])
def test_the_first_token_is_timed_apart_from_the_opening_and_the_end(server, captured, sample, gzip):
    chunks, at = sample.chunks(), sample.first_content
    server.will(Answer([*chunks[:at], 0.1, chunks[at], *chunks[at + 1 :]], sample.content_type, gzip=gzip))
    for index, _ in enumerate(resource_for(sample, server).create(**sample.request, stream=True)):
        if index == at:
            seen_ns = time.time_ns()
    span = the_call(captured)
    first_token = span.attributes["turntrace.time_to_first_token"]
    assert span.attributes["gen_ai.response.time_to_first_chunk"] <= first_token
    assert 0.1 <= first_token <= (seen_ns - span.start_ns) / 1e9


@every_api
@both_ways
@pytest.mark.parametrize("leaving", ["close", "drop", "drop-unread"])
@in_a_loop
async def test_a_stream_left_early_is_cancelled_with_what_was_seen(
    server, captured, sample, is_async, leaving
):
    server.will(streamed(sample, then=STALL))
    stream = await result(resource_for(sample, server, is_async).create(**sample.request, stream=True))
    if leaving != "drop-unread":
        await first(stream)
    if leaving == "close":
        await result(stream.close())
    else:
        del stream
        for _ in range(100):  # The event loop closes nested async generators one at a time.
            gc.collect() if _ % 10 == 0 else await asyncio.sleep(0)
            if captured.spans:
                break
    span = the_call(captured)
    assert (outcome(span), span.failed) == ("cancelled", False)
    assert span.attributes.get("gen_ai.response.id") == (None if leaving == "drop-unread" else "reply-1")
    if sample is ANTHROPIC and leaving != "drop-unread":
        assert tokens(span) == (30, 60, 10, 1)
    else:
        assert (tokens(span), span.attributes["turntrace.usage.missing"]) == (None, "stopped_early")


def test_leaving_a_stream_helper_ends_the_call_at_once(server, captured):
    server.will(streamed(CHAT, then=STALL))
    with resource_for(CHAT, server).stream(**CHAT.request) as stream:
        next(stream)
    assert outcome(the_call(captured)) == "cancelled"


@every_api
@in_a_loop
async def test_cancelling_a_reading_task_really_cancels_it(server, captured, sample):
    server.will(streamed(sample, then=STALL))
    stream = await resource_for(sample, server, True).create(**sample.request, stream=True)
    await first(stream)
    task = asyncio.create_task(drained(stream))
    await asyncio.sleep(0.02)
    task.cancel()
    await asyncio.wait([task])
    assert task.cancelled()
    assert outcome(the_call(captured)) == "cancelled"


@in_a_loop
async def test_timeouts_give_the_usual_exceptions_and_end_the_call(server, captured):
    server.will(Answer([STALL]), Answer([STALL]))
    with pytest.raises(openai.APITimeoutError):
        resource_for(CHAT, server).create(**CHAT.request, timeout=0.05)
    task = asyncio.create_task(resource_for(CHAT, server, True).create(**CHAT.request))
    while len(server.bodies) < 2:
        await asyncio.sleep(0.01)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(task, 0.01)
    timed_out, cancelled = generations(captured.spans)
    assert (timed_out.attributes["error.type"], outcome(cancelled)) == ("APITimeoutError", "cancelled")


@every_api
@both_ways
@in_a_loop
async def test_a_cut_connection_fails_the_call_with_the_usage_so_far(server, sample, is_async):
    async def call():
        server.will(streamed(sample, then=HANG_UP))
        stream = await result(resource_for(sample, server, is_async).create(**sample.request, stream=True))
        with pytest.raises(Exception, match=r"(?i)connection") as raised:
            await drained(stream)
        return raised.type

    untraced = await call()
    with turntrace.capture() as captured:
        assert await call() is untraced
    span = the_call(captured)
    assert (outcome(span), span.attributes["error.type"]) == ("error", "RemoteProtocolError")
    assert tokens(span) == ((30, 60, 10, 1) if sample is ANTHROPIC else None)


def test_an_error_inside_a_stream_fails_the_call(server, captured):
    server.will(streamed(ANTHROPIC, then=sse({"type": "error", "error": {"type": "overloaded_error"}})))
    with pytest.raises(anthropic.APIStatusError):
        list(resource_for(ANTHROPIC, server).create(**ANTHROPIC.request, stream=True))
    assert the_call(captured).attributes["error.type"] == "overloaded_error"


def test_a_stream_that_just_stops_is_incomplete(server, captured):
    server.will(streamed(CHAT, then=b"\n"))
    list(resource_for(CHAT, server).create(**CHAT.request, stream=True))
    assert outcome(the_call(captured)) == "incomplete"


@every_api
@both_ways
@pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])
@in_a_loop
async def test_the_clients_retries_are_events_on_one_call(server, captured, sample, is_async, stream):
    server.will(refusal(429), refusal(500), streamed(sample) if stream else plain(sample.body))
    create = resource_for(sample, server, is_async, max_retries=2).create
    answer = await result(create(**sample.request, stream=stream))
    if stream:
        await drained(answer)
    span = the_call(captured)
    assert_whole(span, sample, stream)
    assert retries(span) == ["429", "500"]


def test_a_lost_connection_is_retried_inside_the_call(server, captured):
    server.will(Answer([HANG_UP]), plain(CHAT.body))
    resource_for(CHAT, server, max_retries=1).create(**CHAT.request)
    assert_whole(the_call(captured), CHAT, streamed=False)
    assert retries(the_call(captured)) == ["RemoteProtocolError"]


@pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])
@pytest.mark.parametrize("privacy", ["metadata-only", "full-debug"])
def test_a_refusal_gives_its_type_and_status_and_its_text_only_if_allowed(server, stream, privacy):
    server.will(refusal(500), refusal(429))
    with turntrace.capture(privacy=privacy) as captured, pytest.raises(openai.RateLimitError):
        resource_for(CHAT, server, max_retries=1).create(**CHAT.request, stream=stream)
    span = the_call(captured)
    assert (span.attributes["error.type"], span.attributes["http.response.status_code"]) == (
        "RateLimitError",
        429,
    )
    assert (retries(span), tokens(span)) == (["500"], None)
    assert ("my diary" in repr(span)) == (privacy == "full-debug")


def test_embeddings(server, captured):
    server.will(plain({"data": [{"embedding": [0.5]}], "usage": {"prompt_tokens": 7, "total_tokens": 7}}))
    client_for(CHAT, server).embeddings.create(model="text-embedding-3-small", input="Hi")
    span = the_call(captured)
    assert (span.name, tokens(span)) == ("embeddings text-embedding-3-small", (7, 0, 0, 0))
