"""litellm, ollama, Azure's client, aiohttp by hand and under openai, and the other compressions."""

import asyncio
import gc

import aiohttp
import brotli
import httpx
import litellm
import ollama
import openai
import pytest
import zstandard

import turntrace
from tests.transports.checks import assert_whole, generations, outcome, the_call, tokens
from tests.transports.clients import drained, result
from tests.transports.server import HANG_UP, STALL, Answer, plain, refusal, streamed
from tests.wire.samples import ANTHROPIC, CHAT, GEMINI, OLLAMA, SSE
from turntrace.recording import lifecycle

both_forms = pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])
STREAMING = ANTHROPIC.request | {"stream": True}


@both_forms
@pytest.mark.parametrize("call", [litellm.completion, litellm.acompletion], ids=["sync", "async"])
@pytest.mark.parametrize(
    ("model", "sample"),
    [
        ("openai/gpt-4o", CHAT),
        ("openrouter/openai/gpt-4o", CHAT),
        ("anthropic/claude-sonnet-4-5", ANTHROPIC),
        ("gemini/gemini-2.5-flash", GEMINI),
    ],
)
def test_litellm_gives_one_generation(server, captured, model, sample, call, stream):
    async def ask():
        options = {"api_base": server.url, "api_key": "test", "stream": stream}
        if stream:  # Without it, older versions stop reading at the finish reason.
            options["stream_options"] = {"include_usage": True}
        answer = await result(call(model=model, messages=CHAT.request["messages"], **options))
        if stream:
            await (drained(answer) if call is litellm.acompletion else result(list(answer)))
        await litellm.close_litellm_async_clients()

    litellm.in_memory_llm_clients_cache.flush_cache()
    server.will(streamed(sample) if stream else plain(sample.body))
    asyncio.run(ask())
    lifecycle.shut_down()  # As at exit: the oldest version keeps a stream open, one event short of its end.
    assert_whole(the_call(captured), sample, stream)


@pytest.mark.parametrize("model", ["openai/gpt-4o", "hosted_vllm/gpt-4o"])
def test_litellm_over_aiohttp_is_asked_for_its_streams_usage(server, model, monkeypatch):
    sent, send = [], aiohttp.ClientSession.request
    monkeypatch.setattr(aiohttp.ClientSession, "request", lambda *a, **k: sent.append(1) or send(*a, **k))

    async def ask():
        options = {"api_base": server.url, "api_key": "test", "stream": True}
        await drained(await litellm.acompletion(model=model, messages=CHAT.request["messages"], **options))
        await litellm.close_litellm_async_clients()

    litellm.in_memory_llm_clients_cache.flush_cache()
    server.will(streamed(CHAT))
    with turntrace.capture(stream_usage=True) as captured:
        asyncio.run(ask())
        lifecycle.shut_down()
    assert sent and server.last_request["stream_options"] == {"include_usage": True}
    assert tokens(the_call(captured)) == (40, 60, 0, 20)


@both_forms
def test_ollama(server, captured, stream):
    server.will(streamed(OLLAMA) if stream else plain(OLLAMA.body))
    list(ollama.Client(server.url).chat(**OLLAMA.request, stream=stream))
    assert_whole(the_call(captured), OLLAMA, stream)


def test_azure_through_openais_aiohttp_client(server, captured):
    async def ask():
        options = {
            "api_key": "test",
            "api_version": "2024-10-21",
            "http_client": openai.DefaultAioHttpClient(),
        }
        async with openai.AsyncAzureOpenAI(azure_endpoint=server.url, **options) as client:
            await drained(await client.chat.completions.create(**CHAT.request, stream=True))

    server.will(refusal(429), streamed(CHAT))
    asyncio.run(ask())
    assert_whole(the_call(captured), CHAT, streamed=True)


@pytest.mark.parametrize(("encoding", "compress"), [("br", brotli.compress), ("zstd", zstandard.compress)])
def test_other_compressions(server, captured, encoding, compress):
    whole = b"".join(ANTHROPIC.chunks())
    server.will(Answer([compress(whole)], SSE, headers={"content-encoding": encoding}))
    with httpx.stream("POST", server.url + ANTHROPIC.path, json=STREAMING) as response:
        list(response.iter_raw())
    assert_whole(the_call(captured), ANTHROPIC, streamed=True)


def with_session(server, use, **options):
    async def run():
        async with aiohttp.ClientSession(server.url, **options) as session:
            await use(lambda: session.post(ANTHROPIC.path, json=STREAMING))

    asyncio.run(run())


@pytest.mark.parametrize("auto_decompress", [True, False])
@pytest.mark.parametrize(
    "read",
    [
        lambda reply: reply.read(),
        lambda reply: drained(reply.content),
        lambda reply: drained(reply.content.iter_any()),
    ],
    ids=["whole", "lines", "chunks"],
)
def test_aiohttp_however_it_reads(server, captured, read, auto_decompress):
    async def use(post):
        assert await read(await post())
        assert_whole(the_call(captured), ANTHROPIC, streamed=True)

    server.will(streamed(ANTHROPIC, gzip=True))
    with_session(server, use, auto_decompress=auto_decompress)


def test_aiohttp_left_dropped_cancelled_and_cut(server, captured):
    async def use(post):
        async with post() as reply:
            await reply.content.readuntil(b"\n\n")
        await post()
        async with post() as reply:
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(reply.read(), 0.05)
        async with post() as reply:
            with pytest.raises(aiohttp.ClientPayloadError):
                await reply.read()

    server.will(*(streamed(ANTHROPIC, then=ending) for ending in (STALL, STALL, STALL, HANG_UP)))
    with_session(server, use)
    gc.collect()
    spans = generations(captured.spans)
    assert [*map(outcome, spans)] == ["cancelled", "cancelled", "cancelled", "error"]
    assert tokens(spans[0]) == (30, 60, 10, 1)
