"""The stand-ins are only worth something if real clients accept them, and if they refuse what they should."""

import json
import urllib.error
import urllib.request

import anthropic
import openai
import pytest

from tests.support import Reply, ToolCall, Usage

ASK = [{"role": "user", "content": "Hi"}]
USAGE = Usage(input=10, output=7, cache_read=5, reasoning=3)
REPLY = Reply("One two.", "Let me see.", [ToolCall("add", {"a": 1})], USAGE)


@pytest.mark.parametrize("gzip", [False, True])
def test_real_clients_assemble_a_stream_into_the_plain_reply(model, gzip):
    model.script = lambda request: Reply(**vars(REPLY) | {"gzip": gzip})
    client, claude = openai.OpenAI(), anthropic.Anthropic()
    options = {"model": "m", "messages": ASK}
    with client.chat.completions.stream(**options, stream_options={"include_usage": True}) as stream:
        for chat in (stream.get_final_completion(), client.chat.completions.create(**options)):
            message = chat.choices[0].message
            assert (message.content, message.tool_calls[0].function.arguments) == ("One two.", '{"a": 1}')
            assert chat.usage.prompt_tokens == 15
    with client.responses.stream(model="m", input=ASK) as stream:
        for response in (stream.get_final_response(), client.responses.create(model="m", input=ASK)):
            assert (response.output_text, response.output[2].name) == ("One two.", "add")
    with claude.messages.stream(**options, max_tokens=9) as stream:
        for message in (stream.get_final_message(), claude.messages.create(**options, max_tokens=9)):
            thinking, text, call = message.content
            assert (thinking.thinking, text.text, call.input) == ("Let me see.", "One two.", {"a": 1})
            assert message.usage.output_tokens == 7
    assert model.usages == [USAGE] * 6


def test_a_cut_stream_and_an_error_reach_the_client(model):
    model.script = [Reply("One two three", cut_after=2), Reply("No.", status=400)]
    client, seen = openai.OpenAI(), []
    with pytest.raises(Exception, match=r"incomplete|onnection"):
        seen.extend(
            each.choices[0].delta.content
            for each in client.chat.completions.create(model="m", messages=ASK, stream=True)
        )
    assert seen == ["", "One", " two"]
    with pytest.raises(openai.BadRequestError):
        client.chat.completions.create(model="m", messages=ASK)


def status_of(url):
    request = urllib.request.Request(url, b"", {"content-type": "application/x-protobuf"})
    try:
        return urllib.request.urlopen(request).status
    except urllib.error.HTTPError as error:
        return error.code


def test_faults_are_used_up_in_order(otlp):
    otlp.fail(reset=True)
    otlp.fail(503, times=2)
    with pytest.raises(OSError, match=r"reset|closed"):
        status_of(f"{otlp.url}/v1/traces")
    assert [status_of(f"{otlp.url}/v1/traces") for _ in range(3)] == [503, 503, 200]
    assert status_of(f"{otlp.url}/v1/traces/v1/traces") == 404


def test_langfuse_wants_keys_and_has_no_logs_route(langfuse):
    assert json.load(urllib.request.urlopen(f"{langfuse.url}/api/public/health"))["version"] == "4.59.0"
    assert status_of(f"{langfuse.url}/api/public/otel/v1/traces") == 401
    assert status_of(f"{langfuse.url}/api/public/otel/v1/logs") == 404
    assert "no such route" in langfuse.violations.pop()


@pytest.mark.parametrize("how", ["instrument", "untraced"])
def test_a_child_may_not_leave_loopback(launch, how):
    # Only the audit event is raised, so nothing is looked up even if the check is missing.
    with pytest.raises(AssertionError, match="refused to leave loopback"):
        launch("import sys; sys.audit('socket.getaddrinfo', 'outside.invalid', 80, 0, 0, 0)", how=how)
