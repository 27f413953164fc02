"""Calls made straight through httpx, httpx2, requests and urllib3, and traffic that is no model call."""

import asyncio
import gc
import tracemalloc

import httpx
import httpx2
import pytest
import requests
import urllib3

from tests.transports.checks import assert_whole, generations, outcome, the_call, tokens
from tests.transports.clients import NO_CERTIFICATES
from tests.transports.server import HANG_UP, STALL, Answer, plain, refusal, streamed
from tests.wire.samples import ANTHROPIC, CHAT, CONVERSE, GEMINI, OLLAMA, encoded

both_packages = pytest.mark.parametrize("package", [httpx, httpx2], ids=["httpx", "httpx2"])
with_gzip = pytest.mark.parametrize("gzip", [False, True], ids=["identity", "gzip"])
STREAMING = ANTHROPIC.request | {"stream": True}


@both_packages
@pytest.mark.parametrize("sample", [CHAT, GEMINI, CONVERSE, OLLAMA], ids=lambda sample: sample.api)
def test_any_format_through_httpx(server, captured, package, sample):
    server.will(streamed(sample))
    url, body = f"{server.url}{sample.path}?key=hidden", sample.request | {"stream": True}
    with package.Client(verify=NO_CERTIFICATES) as client, client.stream("POST", url, json=body) as response:
        assert response.read() == b"".join(sample.chunks())
    assert_whole(the_call(captured), sample, streamed=True)
    assert "hidden" not in repr(captured.spans)


@both_packages
@with_gzip
def test_raw_bytes_through_async_httpx(server, captured, package, gzip):
    async def call():
        async with (
            package.AsyncClient(verify=NO_CERTIFICATES) as client,
            client.stream("POST", server.url + ANTHROPIC.path, json=STREAMING) as response,
        ):
            return b"".join([chunk async for chunk in response.aiter_raw()])

    server.will(streamed(ANTHROPIC, gzip=gzip))
    assert asyncio.run(call()).startswith(b"\x1f\x8b" if gzip else b"event:")
    assert_whole(the_call(captured), ANTHROPIC, streamed=True)


@with_gzip
@pytest.mark.parametrize("chunked", [False, True], ids=["sized", "chunked"])
@pytest.mark.parametrize(
    "read",
    [
        lambda response: response.content,
        lambda response: list(response.iter_lines()),
        lambda response: response.raw.read(),
        lambda response: list(iter(lambda: response.raw.read(300, decode_content=True), b"")),
    ],
    ids=["content", "lines", "raw", "raw-decoded"],
)
def test_requests_however_it_reads(server, captured, read, gzip, chunked):
    server.will(streamed(ANTHROPIC, gzip=gzip, chunked=chunked))
    response = requests.post(server.url + ANTHROPIC.path, json=STREAMING, stream=True)
    assert read(response)
    assert_whole(the_call(captured), ANTHROPIC, streamed=True)


def test_requests_closed_dropped_cut_and_refused(server, captured):
    def post(answer):
        server.will(answer)
        return requests.post(server.url + ANTHROPIC.path, json=STREAMING, stream=True)

    with post(streamed(ANTHROPIC, then=STALL)) as response:
        next(response.iter_lines())
    post(streamed(ANTHROPIC, then=STALL))
    gc.collect()
    with pytest.raises(requests.exceptions.ChunkedEncodingError):
        list(post(streamed(ANTHROPIC, then=HANG_UP)).iter_lines())
    assert post(refusal(429)).json()["error"]
    spans = generations(captured.spans)
    assert [*map(outcome, spans)] == ["cancelled", "cancelled", "error", "error"]
    assert [span.attributes["error.type"] for span in spans[2:]] == ["ProtocolError", "refused"]


@pytest.mark.parametrize("sample", [CHAT, ANTHROPIC], ids=lambda sample: sample.api)
def test_the_last_event_ends_a_stream_that_is_kept_open(server, captured, sample):
    server.will(Answer([*sample.chunks(), STALL], sample.content_type))
    with httpx.stream("POST", server.url + sample.path, json=sample.request | {"stream": True}) as response:
        lines = response.iter_lines()
        next(line for line in lines if "[DONE]" in line or "message_stop" in line)
        assert_whole(the_call(captured), sample, streamed=True)


def test_compacting_a_conversation_is_marked_as_that(server, captured):
    server.will(plain({"id": "resp_1", "output": [], "usage": {"input_tokens": 900, "output_tokens": 40}}))
    requests.post(f"{server.url}/v1/responses/compact", json={"model": "gpt-4o", "input": "Hi"})
    span = the_call(captured)
    assert (span.attributes["turntrace.purpose"], tokens(span)) == ("compaction", (900, 0, 0, 40))


def test_a_redirect_and_urllib3s_own_retries_are_one_call_each(server, captured):
    server.will(Answer([], status=307, headers={"location": "/v2/chat/completions"}), plain(CHAT.body))
    requests.post(server.url + CHAT.path, json=CHAT.request)
    server.will(refusal(503), plain(CHAT.body, gzip=True))
    retry = urllib3.Retry(1, status_forcelist=[503], allowed_methods=None)
    urllib3.PoolManager().request("POST", server.url + CHAT.path, body=encoded(CHAT.request), retries=retry)
    assert [*map(tokens, generations(captured.spans))] == [(40, 60, 0, 20)] * 2


def test_a_transport_that_sends_through_another_library_is_one_call(server, captured):
    def through_requests(request):
        return httpx.Response(200, content=requests.post(str(request.url), data=request.content).content)

    server.will(plain(CHAT.body))
    httpx.Client(transport=httpx.MockTransport(through_requests)).post(
        server.url + CHAT.path, json=CHAT.request
    )
    assert_whole(the_call(captured), CHAT, streamed=False)


def test_a_model_call_behind_an_in_process_route_is_kept(server, captured):
    def route(request):
        return httpx.Response(200, json=requests.post(server.url + CHAT.path, json=CHAT.request).json())

    server.will(plain(CHAT.body))
    httpx.Client(transport=httpx.MockTransport(route)).post("http://localhost/messages", json={"text": "Hi"})
    assert_whole(the_call(captured), CHAT, streamed=False)


@pytest.mark.parametrize("library", [httpx, requests], ids=["httpx", "requests"])
def test_other_services_and_streamed_uploads_give_no_span(server, captured, library):
    server.will(plain({"sent": True}), plain({"reply": "Hi"}), plain(CHAT.body))
    assert library.post(f"{server.url}/v1/messages", json={"to": "+15550100", "text": "Hi"}).json()["sent"]
    library.post(f"{server.url}/api/chat", json=OLLAMA.request)
    upload = {"content" if library is httpx else "data": iter([encoded(CHAT.request)])}
    library.post(server.url + CHAT.path, **upload)
    assert server.last_request == CHAT.request
    assert captured.spans == []


@pytest.mark.parametrize("body", [b"<html>Maintenance</html>", encoded(CHAT.body)[:90], b""])
def test_an_unknown_or_truncated_body_still_gives_a_span(server, captured, body):
    server.will(Answer([body], chunked=False))
    requests.post(server.url + CHAT.path, json=CHAT.request)
    span = the_call(captured)
    assert (span.name, outcome(span), tokens(span)) == ("chat gpt-4o", "incomplete", None)


@pytest.mark.parametrize("path", ["/files/1", "/v1/messages"])
def test_a_large_download_is_never_buffered(server, captured, path):
    server.will(Answer([bytes(1 << 20)] * 64, "application/octet-stream"))
    with (
        httpx.Client(verify=NO_CERTIFICATES) as client,
        client.stream("POST", server.url + path, json={}) as response,
    ):
        tracemalloc.start()
        try:
            for index, _ in enumerate(response.iter_bytes()):
                assert index != 8 or captured.spans == []  # Lets the worker have its turn on a busy machine.
            _, peak = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
    assert peak < 16 << 20
    assert captured.spans == []


@with_gzip
def test_a_long_stream_is_read_in_pieces(server, captured, gzip):
    server.will(Answer(ANTHROPIC.long(3000), ANTHROPIC.content_type, gzip=gzip))
    requests.post(server.url + ANTHROPIC.path, json=STREAMING)
    assert_whole(the_call(captured), ANTHROPIC, streamed=True)


@both_packages
def test_a_watched_stream_keeps_its_attributes(server, captured, package):
    server.will(streamed(ANTHROPIC))
    with package.Client(verify=NO_CERTIFICATES) as client:
        with client.stream("POST", server.url + ANTHROPIC.path, json=STREAMING) as response:
            assert response.stream._stream is response.stream._watched._stream
            assert not hasattr(response.stream, "stream_observer")
            response.read()
        assert response.elapsed.total_seconds() > 0
    assert_whole(the_call(captured), ANTHROPIC, streamed=True)
