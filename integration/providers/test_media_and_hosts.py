"""Audio, images, caches and SageMaker through their real clients."""

import asyncio
import io
import json

import aiohttp
import botocore.session
import openai
import pytest
from google import genai

from tests.transports.checks import assert_whole, generations, outcome, retries, the_call, tokens
from tests.transports.server import Answer, plain, refusal
from tests.wire.samples import CHAT, FRAMES, frame

COST = "gen_ai.usage.cost"
TRANSCRIPT = {"text": "Hello", "usage": {"type": "duration", "seconds": 60}}


@pytest.fixture
def client(server):
    return openai.OpenAI(base_url=f"{server.url}/v1", api_key="test")


def test_a_transcription_with_a_retry_is_counted_in_seconds(server, captured, client):
    server.will(refusal(503), plain(TRANSCRIPT))
    assert client.audio.transcriptions.create(model="whisper-1", file=("a.wav", b"audio")).text == "Hello"
    span = the_call(captured)
    assert (span.name, retries(span)) == ("transcription whisper-1", ["503"])
    assert span.attributes["turntrace.usage.input_audio_seconds"] == 60


def test_speech_read_whole_and_left_early(server, captured, client):
    server.will(*[Answer([b"ID3", b"audio"], "audio/mpeg")] * 2)
    asked = {"model": "tts-1", "voice": "alloy", "input": "Hello"}
    assert client.audio.speech.create(**asked).content == b"ID3audio"
    with client.audio.speech.with_streaming_response.create(**asked) as response:
        next(response.iter_bytes())
    spans = generations(captured.spans)
    assert [*map(outcome, spans)] == ["ok", "cancelled"]
    for span in spans:  # The whole text is billed either way.
        assert span.attributes["turntrace.usage.input_characters"] == 5
        assert "turntrace.usage.partial" not in span.attributes


def test_an_image_edit_that_uploads_its_picture(server, captured, client):
    usage = {"input_tokens": 50, "output_tokens": 272, "input_tokens_details": {"image_tokens": 40}}
    server.will(plain({"created": 1, "data": [{"b64_json": "QQ=="}], "usage": usage}))
    client.images.edit(model="gpt-image-1", prompt="Greener", image=("a.png", b"png"), n=1)
    span = the_call(captured)
    assert (span.name, tokens(span)) == ("image_generation gpt-image-1", (50, 0, 0, 272))
    assert span.attributes[COST] == pytest.approx((10 * 5 + 40 * 10 + 272 * 40) / 1e6)


def test_creating_a_gemini_cache(server, captured):
    server.will(plain({"name": "cachedContents/1", "usageMetadata": {"totalTokenCount": 4096}}))
    gemini = genai.Client(api_key="test", http_options={"base_url": server.url})
    gemini.caches.create(model="gemini-2.5-flash", config={"contents": "A long text"})
    span = the_call(captured)
    assert (span.name, tokens(span)) == ("create_cache gemini-2.5-flash", (0, 0, 4096, 0))
    assert COST not in span.attributes or "cache_storage" in span.attributes["turntrace.cost.excludes"]


def test_sagemaker_plain_and_streamed_in_parts_that_cut_events(server, captured):
    keys = {"aws_access_key_id": "test", "aws_secret_access_key": "test"}
    sagemaker = botocore.session.Session().create_client(
        "sagemaker-runtime", "us-east-1", endpoint_url=server.url, **keys
    )
    stream = b"".join(CHAT.chunks())
    parts = [frame("PayloadPart", stream[at : at + 50]) for at in range(0, len(stream), 50)]
    server.will(plain(CHAT.body), Answer(parts, FRAMES))
    sagemaker.invoke_endpoint(EndpointName="e", Body=json.dumps(CHAT.request))["Body"].read()
    asked = json.dumps(CHAT.request | {"stream": True})
    list(sagemaker.invoke_endpoint_with_response_stream(EndpointName="e", Body=asked)["Body"])
    whole, streamed = generations(captured.spans)
    assert_whole(whole, CHAT, streamed=False)
    assert_whole(streamed, CHAT, streamed=True)


def test_aiohttp_with_a_form_and_at_a_gateways_own_path(server, captured):
    async def post(path, **body):
        async with aiohttp.ClientSession() as session, session.post(server.url + path, **body) as response:
            await response.read()

    form = aiohttp.FormData({"model": "whisper-1"})
    form.add_field("file", io.BytesIO(b"audio"), filename="a.wav")
    server.will(plain(TRANSCRIPT), plain(CHAT.body))
    asyncio.run(post("/v1/audio/transcriptions", data=form))
    asyncio.run(post("/ask", json=CHAT.request))
    transcription, chat = generations(captured.spans)
    assert (transcription.name, outcome(transcription)) == ("transcription whisper-1", "ok")
    assert_whole(chat, CHAT, streamed=False)
