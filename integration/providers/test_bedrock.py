"""Bedrock through botocore, aiobotocore and AnthropicBedrock."""

import asyncio
import json
from contextlib import closing

import aiobotocore.session
import anthropic
import botocore.exceptions
import botocore.session
import pytest

from tests.transports.checks import assert_whole, generations, outcome, retries, the_call, tokens
from tests.transports.server import HANG_UP, STALL, Answer, plain, refusal, streamed
from tests.wire.samples import ANTHROPIC, ANTHROPIC_ON_BEDROCK, CONVERSE, FRAMES, frame, invoke_frame

NOVA, CLAUDE = "us.amazon.nova-pro-v1:0", "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
CLAUDE_BODY = json.dumps(
    {"anthropic_version": "bedrock-2023-05-31", "messages": ANTHROPIC.request["messages"]}
)
SESSION = botocore.session.Session()


def client_of(session, server):
    keys = {"aws_access_key_id": "test", "aws_secret_access_key": "test"}
    return session.create_client("bedrock-runtime", "us-east-1", endpoint_url=server.url, **keys)


@pytest.fixture
def bedrock(server):
    return client_of(SESSION, server)


def test_converse_plain_with_a_retry_and_streamed(server, captured, bedrock):
    server.will(refusal(503), plain(CONVERSE.body), streamed(CONVERSE))
    assert bedrock.converse(modelId=NOVA, **CONVERSE.request)["stopReason"] == "tool_use"
    assert len(list(bedrock.converse_stream(modelId=NOVA, **CONVERSE.request)["stream"])) == len(
        CONVERSE.events
    )
    whole, stream = generations(captured.spans)
    assert_whole(whole, CONVERSE, streamed=False)
    assert_whole(stream, CONVERSE, streamed=True)
    assert (whole.name, retries(whole)) == (f"chat {NOVA}", ["503"])


def test_a_stream_closed_or_throttled_and_a_refusal(server, captured, bedrock):
    throttled = frame("throttlingException", {"message": "Later."}, "exception")
    server.will(streamed(CONVERSE, then=STALL), streamed(CONVERSE, then=throttled), refusal(400))
    stream = bedrock.converse_stream(modelId=NOVA, **CONVERSE.request)["stream"]
    next(iter(stream))
    stream.close()
    stream = bedrock.converse_stream(modelId=NOVA, **CONVERSE.request)["stream"]
    with pytest.raises(botocore.exceptions.EventStreamError), closing(stream):
        list(stream)
    with pytest.raises(botocore.exceptions.ClientError):
        bedrock.converse(modelId=NOVA, **CONVERSE.request)
    closed, failed, refused = generations(captured.spans)
    assert (outcome(closed), failed.attributes["error.type"]) == ("cancelled", "throttlingException")
    assert (outcome(refused), refused.attributes["http.response.status_code"]) == ("error", 400)


def test_invoke_model_with_claude_and_nova(server, captured, bedrock):
    server.will(
        plain(ANTHROPIC.body),
        streamed(ANTHROPIC_ON_BEDROCK),
        Answer([*map(invoke_frame, CONVERSE.events)], FRAMES),
    )
    assert json.load(bedrock.invoke_model(modelId=CLAUDE, body=CLAUDE_BODY)["body"]) == ANTHROPIC.body
    list(bedrock.invoke_model_with_response_stream(modelId=CLAUDE, body=CLAUDE_BODY)["body"])
    list(bedrock.invoke_model_with_response_stream(modelId=NOVA, body=json.dumps(CONVERSE.request))["body"])
    whole, stream, nova = generations(captured.spans)
    assert_whole(whole, ANTHROPIC, streamed=False)
    assert_whole(stream, ANTHROPIC, streamed=True)
    assert_whole(nova, CONVERSE, streamed=True)
    assert whole.name == f"chat {CLAUDE}"


def test_invoke_model_takes_bedrocks_own_counts_for_other_makers(server, captured, bedrock):
    counts = {"x-amzn-bedrock-input-token-count": "7", "x-amzn-bedrock-output-token-count": "2"}
    metrics = {"amazon-bedrock-invocationMetrics": {"inputTokenCount": 7, "outputTokenCount": 2}}
    events = [{"generation": "Hi"}, {"generation": "!", "stop_reason": "stop", **metrics}]
    server.will(plain({"generation": "Hi!"}, headers=counts), Answer([*map(invoke_frame, events)], FRAMES))
    arguments = {"modelId": "meta.llama3-8b-instruct-v1:0", "body": '{"prompt": "Hi"}'}
    bedrock.invoke_model(**arguments)["body"].read()
    list(bedrock.invoke_model_with_response_stream(**arguments)["body"])
    assert [(outcome(span), tokens(span)) for span in generations(captured.spans)] == [
        ("ok", (7, 0, 0, 2))
    ] * 2


def test_aiobotocore(server, captured):
    async def calls():
        async with client_of(aiobotocore.session.AioSession(), server) as bedrock:
            await bedrock.converse(modelId=NOVA, **CONVERSE.request)
            async for _ in (await bedrock.converse_stream(modelId=NOVA, **CONVERSE.request))["stream"]:
                pass
            await (await bedrock.invoke_model(modelId=CLAUDE, body=CLAUDE_BODY))["body"].read()
            with pytest.raises(Exception, match="payload"):
                async for _ in (await bedrock.converse_stream(modelId=NOVA, **CONVERSE.request))["stream"]:
                    pass
            return generations(captured.spans)

    server.will(refusal(503), plain(CONVERSE.body), streamed(CONVERSE), plain(ANTHROPIC.body))
    server.will(streamed(CONVERSE, then=HANG_UP))
    whole, stream, invoked, cut = asyncio.run(calls())
    assert_whole(whole, CONVERSE, streamed=False)
    assert_whole(stream, CONVERSE, streamed=True)
    assert_whole(invoked, ANTHROPIC, streamed=False)
    assert (retries(whole), outcome(cut)) == (["503"], "error")


@pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])
def test_anthropics_own_bedrock_client(server, captured, stream):
    server.will(streamed(ANTHROPIC_ON_BEDROCK) if stream else plain(ANTHROPIC.body))
    keys = {"aws_access_key": "test", "aws_secret_key": "test", "aws_region": "us-east-1"}
    client = anthropic.AnthropicBedrock(base_url=server.url, **keys)
    list(client.messages.create(**ANTHROPIC.request | {"model": CLAUDE}, stream=stream))
    assert_whole(the_call(captured), ANTHROPIC, stream)
    assert the_call(captured).name == f"chat {CLAUDE}"
