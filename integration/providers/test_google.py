"""Gemini and Vertex AI through google-genai, and Claude on Vertex."""

import asyncio

import anthropic
import httpx
import pytest
from google import genai
from google.oauth2.credentials import Credentials

from tests.transports.checks import assert_whole, generations, outcome, retries, the_call, tokens
from tests.transports.server import STALL, plain, refusal, streamed
from tests.wire.samples import ANTHROPIC, GEMINI

ASK = {"model": "gemini-2.5-flash", "contents": "Hi"}
VERTEX = {"vertexai": True, "project": "mine", "location": "us-central1", "credentials": Credentials("test")}
both_services = pytest.mark.parametrize("service", [{"api_key": "test"}, VERTEX], ids=["gemini", "vertex"])


def client_for(server, service, **options):
    retry = {"attempts": 2, "initial_delay": 0.001, "max_delay": 0.001}
    return genai.Client(**service, http_options={"base_url": server.url, "retry_options": retry, **options})


def assert_retried_then_streamed(captured):
    whole, stream = generations(captured.spans)
    assert_whole(whole, GEMINI, streamed=False)
    assert_whole(stream, GEMINI, streamed=True)
    assert (whole.name, retries(whole)) == ("chat gemini-2.5-flash", ["503"])


@both_services
def test_sync_calls(server, captured, service):
    server.will(refusal(503), plain(GEMINI.body, gzip=True), streamed(GEMINI))
    client = client_for(server, service)
    assert client.models.generate_content(**ASK).response_id == "reply-1"
    list(client.chats.create(model=ASK["model"]).send_message_stream("Hi"))
    assert_retried_then_streamed(captured)


@both_services
@pytest.mark.parametrize("library", ["aiohttp", "httpx"])
def test_async_calls(server, captured, service, library):
    async def calls():
        options = (
            {"async_client_args": {"transport": httpx.AsyncHTTPTransport()}} if library == "httpx" else {}
        )
        client = client_for(server, service, **options)
        await client.aio.models.generate_content(**ASK)
        async for _ in await client.aio.models.generate_content_stream(**ASK):
            pass
        await client.aio.aclose()

    server.will(refusal(503), plain(GEMINI.body), streamed(GEMINI, gzip=True))
    asyncio.run(calls())
    assert_retried_then_streamed(captured)


def test_a_stream_left_early(server, captured):
    server.will(streamed(GEMINI, then=STALL))
    client = client_for(server, {"api_key": "test"})
    stream = client.models.generate_content_stream(**ASK)
    next(stream)
    stream.close()
    assert (outcome(the_call(captured)), tokens(the_call(captured))) == ("cancelled", None)


def test_vertex_embeddings(server, captured):
    server.will(plain({"predictions": [{"embeddings": {"values": [0.5], "statistics": {"token_count": 7}}}]}))
    client = client_for(server, VERTEX)
    client.models.embed_content(model="text-embedding-005", contents="Hi")
    assert (the_call(captured).name, tokens(the_call(captured))) == (
        "embeddings text-embedding-005",
        (7, 0, 0, 0),
    )


@pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])
def test_claude_on_vertex(server, captured, stream):
    server.will(streamed(ANTHROPIC) if stream else plain(ANTHROPIC.body))
    client = anthropic.AnthropicVertex(
        base_url=server.url, region="global", project_id="p", access_token="test"
    )
    list(client.messages.create(**ANTHROPIC.request, stream=stream))
    assert_whole(the_call(captured), ANTHROPIC, stream)
    assert the_call(captured).name == "chat claude-sonnet-4-6"
