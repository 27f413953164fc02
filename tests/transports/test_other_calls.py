"""Billed calls that hold no conversation, in the formats that providers share."""

import io
import json
import random
import tracemalloc

import httpx
import pytest
import requests

import turntrace
from tests.transports.checks import generations, outcome, the_call, tokens
from tests.transports.clients import NO_CERTIFICATES
from tests.transports.server import Answer, plain
from turntrace.pipeline.worker import worker
from turntrace.store.index import row_of

MB = 1 << 20
ASKED, TOLD = "the quince ledger", "a walnut memo"
BILLED = {"billed_units": {"input_tokens": 7, "output_tokens": 3}, "tokens": {"input_tokens": 500}}
RANKS = [{"index": 0, "relevance_score": 0.5}]
DASHSCOPE = "/api/v1/services"
# A path, the request, the reply, and then the span's name, tokens and other measures.
CALLS = {
    "images": (
        "/v1/images/generations",
        {"model": "m", "prompt": ASKED},
        {"data": [{"b64_json": "QQ=="}, {"url": "u"}], "usage": {"input_tokens": 7, "output_tokens": 3}},
        ("image_generation m", (7, 0, 0, 3), {"output_images": 2}),
    ),
    "imagen": (
        "/v1beta/models/imagen-4:predict",
        {"instances": [{"prompt": ASKED}]},
        {"predictions": [{"bytesBase64Encoded": "QQ=="}, {"raiFilteredReason": "no"}]},
        ("image_generation imagen-4", None, {"output_images": 1}),
    ),
    "nova-canvas": (
        "/model/amazon.nova-canvas-v1/invoke",
        {"taskType": "TEXT_IMAGE", "textToImageParams": {"text": ASKED}},
        {"images": ["QQ=="]},
        ("image_generation amazon.nova-canvas-v1", None, {"output_images": 1}),
    ),
    "speech": (
        "/openai/deployments/d/audio/speech",
        {"input": ASKED + "é"},
        {"audio_data": "QQ=="},
        ("speech d", None, {"input_characters": 18}),
    ),
    "elevenlabs": (
        "/v1/text-to-speech/a-voice/with-timestamps",
        {"model_id": "m", "text": ASKED},
        {"audio_base64": "QQ=="},
        ("speech m", None, {"input_characters": 17}),
    ),
    "transcription": (
        "/v1/audio/transcriptions",
        {"model": "m", "prompt": ASKED},
        {"text": TOLD, "duration": 3.2, "usage": {"type": "duration", "seconds": 4}},
        ("transcription m", None, {"input_audio_seconds": 4}),
    ),
    "cohere-rerank": (
        "/v2/rerank",
        {"model": "m", "query": "q", "documents": [{"text": ASKED}]},
        {"results": RANKS, "meta": {"billed_units": {"search_units": 2}}},
        ("rerank m", None, {"rerank_searches": 2}),
    ),
    "dashscope-rerank": (
        f"{DASHSCOPE}/rerank/text-rerank/text-rerank",
        {"model": "m", "input": {"query": "q", "documents": [ASKED]}},
        {"output": {"results": RANKS}, "usage": {"total_tokens": 7}},
        ("rerank m", (7, 0, 0, 0), {}),
    ),
    "ocr": (
        "/v1/ocr",
        {"model": "m", "document": {"document_url": "u"}, "document_annotation_format": {"type": "t"}},
        {"pages": [{"markdown": TOLD}], "usage_info": {"pages_processed": 5}},
        ("ocr m", None, {"input_annotated_document_pages": 5}),
    ),
    "decisions": (
        "/v1/decisions",
        {"model": "m", "input": ASKED, "questions": [{"name": "late"}]},
        {"answers": [{"probability": 0.1}], "usage": {"input_tokens": 7, "output_tokens": 0}},
        ("decision m", (7, 0, 0, 0), {}),
    ),
    "gemini-cache": (
        "/v1beta/cachedContents",
        {"model": "models/m", "contents": [{"parts": [{"text": ASKED}]}]},
        {"usageMetadata": {"totalTokenCount": 7}},
        ("create_cache m", (0, 0, 7, 0), {}),
    ),
    "cohere-embed": (
        "/v2/embed",
        {"model": "m", "texts": [ASKED]},
        {"embeddings": {"float": [[0.1]]}, "meta": {"billed_units": {"input_tokens": 7, "image_tokens": 2}}},
        ("embeddings m", (9, 0, 0, 0), {}),
    ),
}


def post(server, path, body, answer):
    server.will(answer)
    with httpx.stream("POST", server.url + path, json=body, verify=NO_CERTIFICATES) as response:
        response.read()


def measures(span):
    named = {key.removeprefix("turntrace.usage."): value for key, value in span.attributes.items()}
    return {unit: size for unit, size in named.items() if unit.startswith(("input_", "output_", "rerank_"))}


@pytest.mark.parametrize("privacy", ["metadata-only", "full-debug"])
@pytest.mark.parametrize(("path", "body", "reply", "expected"), CALLS.values(), ids=CALLS)
def test_a_call_has_what_it_is_billed_by(server, privacy, path, body, reply, expected):
    with turntrace.capture(privacy=privacy) as captured:
        post(server, path, body, plain(reply))
    span = the_call(captured)
    assert (span.name, tokens(span), measures(span), outcome(span)) == (*expected, "ok")
    for text in (ASKED, TOLD):
        assert (text in str(span.attributes)) == (privacy == "full-debug" and text in str((body, reply)))


@pytest.mark.parametrize("prefix", ["models/", "projects/p/locations/l/publishers/google/models/"])
def test_a_cache_keeps_its_model_s_path_and_is_summed_under_the_name(server, captured, prefix):
    path, body, reply, _ = CALLS["gemini-cache"]
    post(server, path, body, plain(reply | {"model": f"{prefix}m-001"}))
    assert the_call(captured).attributes["gen_ai.response.model"] == f"{prefix}m-001"
    assert row_of(the_call(captured)).subject == "m-001"


@pytest.mark.parametrize("kind", ["inputs", "outputs", "tool_io"])
def test_documents_and_transcripts_need_the_whole_conversation(server, monkeypatch, kind):
    monkeypatch.setenv(f"TURNTRACE_CAPTURE_{kind.upper()}", "true")
    with turntrace.capture(privacy=None) as captured:
        for path, body, reply, _ in CALLS.values():
            post(server, path, body, plain(reply))
    exported = str([span.attributes for span in captured.spans])
    assert (len(captured.spans), ASKED in exported, TOLD in exported) == (len(CALLS), False, False)
    assert ("relevance_score" in exported) == (kind == "outputs")


@pytest.mark.parametrize(("path", "body", "reply", "expected"), CALLS.values(), ids=CALLS)
def test_a_refused_call_is_billed_by_nothing(server, captured, path, body, reply, expected):
    post(server, path, body, plain({"error": {"message": "no"}}, status=400))
    span = the_call(captured)
    assert (span.name, tokens(span), measures(span), outcome(span)) == (expected[0], None, {}, "error")


@pytest.mark.parametrize(
    "path", ["/v2/rerank", "/v1/ocr", "/v1/speak", "/v2/embed", "/v1/listen", "/v2/chat"]
)
def test_another_service_at_the_same_path_gives_no_span(server, captured, path):
    body = {"text": "t", "texts": ["t"], "query": "q", "documents": ["d"], "url": "u", "message": "m"}
    post(server, path, body, plain({"ok": True}))
    assert not captured.spans


def events(*documents):
    return Answer([b"data: %b\n\n" % json.dumps(each).encode() for each in documents], "text/event-stream")


def _cohere(kind, message, **rest):
    return {"type": kind, "delta": {"message": message}, **rest}


def _qwen(text, reason="null"):
    choice = {"message": {"content": text}, "finish_reason": reason}
    return {"output": {"choices": [choice]}, "usage": BILLED["billed_units"]}


QWEN = {"model": "m", "input": {"messages": [{"role": "user", "content": ASKED}]}}
OLD_COHERE = [
    {"event_type": "stream-start"},
    {"event_type": "text-generation", "text": TOLD},
    {"event_type": "stream-end", "finish_reason": "COMPLETE", "response": {"text": TOLD, "meta": BILLED}},
]
STREAMS = {
    "cohere": (
        "/v2/chat",
        {"model": "m", "stream": True, "messages": QWEN["input"]["messages"]},
        events(
            _cohere("message-start", {"content": [], "tool_calls": []}),
            _cohere("content-delta", {"content": {"text": TOLD}}),
            {"type": "message-end", "delta": {"finish_reason": "COMPLETE", "usage": BILLED}},
        ),
    ),
    "cohere-v1": (
        "/v1/chat",
        {"stream": True, "message": ASKED},
        Answer([json.dumps(each).encode() + b"\n" for each in OLD_COHERE], "application/stream+json"),
    ),
    "dashscope": (
        f"{DASHSCOPE}/aigc/text-generation/generation",
        QWEN | {"parameters": {"incremental_output": True}},
        events(_qwen(TOLD[:4]), _qwen(TOLD[4:]), _qwen("", "stop")),
    ),
    "dashscope-repeating": (
        f"{DASHSCOPE}/aigc/text-generation/generation",
        QWEN,
        events(_qwen(TOLD[:4]), _qwen(TOLD), _qwen(TOLD, "stop")),
    ),
    "transcription": (
        "/v1/audio/transcriptions",
        {"model": "m", "stream": "true"},
        events(
            {"type": "transcript.text.delta", "delta": TOLD},
            {"type": "transcript.text.done", "text": TOLD, "usage": BILLED["billed_units"]},
        ),
    ),
}


@pytest.mark.parametrize("privacy", ["metadata-only", "full-debug"])
@pytest.mark.parametrize(("path", "body", "answer"), STREAMS.values(), ids=STREAMS)
def test_a_stream_has_its_counts_its_first_token_and_its_text_once(server, privacy, path, body, answer):
    with turntrace.capture(privacy=privacy) as captured:
        post(server, path, body, answer)
    span = the_call(captured)
    assert (tokens(span), outcome(span)) == ((7, 0, 0, 3), "ok")
    assert "turntrace.time_to_first_token" in span.attributes
    if privacy == "full-debug":
        (message,) = json.loads(span.attributes["gen_ai.output.messages"])
        assert [part["content"] for part in message["parts"]] == [TOLD]


@pytest.mark.parametrize(
    ("url", "body", "reply", "cost", "excludes"),
    [
        ("openai.com/v1/audio/speech", {"model": "tts-1", "input": "x" * 1000}, {}, 0.015, None),
        ("openai.com/v1/audio/speech", {"model": "gpt-4o-mini-tts", "input": "x"}, {}, None, None),
        (
            "openai.com/v1/decisions",
            {"model": "gpt-6-luna", "input": "x", "questions": [{}]},
            {"usage": {"input_tokens": 1000, "output_tokens": 50}},
            0.0001,
            None,
        ),
        (
            "cohere.com/v2/embed",
            {"model": "embed-v4.0", "texts": ["x"]},
            {"meta": {"billed_units": {"input_tokens": 1000, "images": 1}}},
            0.00012,
            ["embedded_images"],
        ),
    ],
)
def test_a_cost_is_whole_or_flagged_or_absent(captured, url, body, reply, cost, excludes):
    client = httpx.Client(transport=httpx.MockTransport(lambda _: httpx.Response(200, json=reply)))
    client.post(f"https://api.{url}", json=body)
    found = the_call(captured).attributes
    assert found.get("gen_ai.usage.cost") == pytest.approx(cost)
    assert found.get("turntrace.cost.excludes") == excludes


def test_a_dashscope_task_is_counted_by_the_first_fetch_that_sees_it_done(server, captured):
    path, body = f"{DASHSCOPE}/aigc/text2image/image-synthesis", {"model": "m", "input": {"prompt": ASKED}}
    post(server, path, body, plain({"output": {"task_id": "t", "task_status": "PENDING"}}))
    for _ in range(2):
        server.will(
            plain({"output": {"task_id": "t", "task_status": "SUCCEEDED"}, "usage": {"image_count": 4}})
        )
        httpx.get(f"{server.url}/api/v1/tasks/t", verify=NO_CERTIFICATES)
    found = [(span.name, measures(span)) for span in generations(captured.spans)]
    assert found == [("image_generation m", {}), ("image_generation m", {"output_images": 4})]


@pytest.mark.parametrize("upload", [httpx.post, requests.post])
def test_an_upload_gives_its_fields_and_not_its_file(server, upload):
    server.will(Answer([b"[music] " + TOLD.encode()], "text/plain; charset=utf-8"))
    audio = b"\r\n--" + ASKED.encode()
    with turntrace.capture(privacy="full-debug") as captured:
        data = {"model": "whisper-1", "temperature": "0.5"}
        upload(f"{server.url}/v1/audio/transcriptions", data=data, files={"file": io.BytesIO(audio)})
    span = the_call(captured)
    assert (span.name, outcome(span)) == ("transcription whisper-1", "ok")
    assert span.attributes["gen_ai.request.temperature"] == 0.5
    assert audio in server.bodies[0] and ASKED not in str(span.attributes)
    assert f"[music] {TOLD}" in span.attributes["gen_ai.output.messages"]


def test_audio_is_not_held_as_it_is_downloaded(server, captured):
    url, body = f"{server.url}/v1/audio/speech", {"model": "tts-1", "input": ASKED}
    peaks = []
    for size in (1, 30):  # The first loads the parsers and prices.
        server.will(Answer([bytes(MB)] * size, "audio/mpeg"))
        tracemalloc.start()
        with httpx.stream("POST", url, json=body, verify=NO_CERTIFICATES) as response:
            assert sum(map(len, response.iter_bytes())) == size * MB
        worker.drain()
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 4 * MB
    assert [(outcome(span), measures(span)) for span in captured.spans] == [
        ("ok", {"input_characters": 17})
    ] * 2


def _spoiled(value, chance):
    """Return `value` with some of its parts replaced by others of any type."""
    if chance.random() < 0.15:
        return chance.choice([None, -1, 1e300, "", "text", "\ud83d", [], [None], [[]], {}, {"text": 1}, True])
    if isinstance(value, dict):
        return {key: _spoiled(each, chance) for key, each in value.items() if chance.random() > 0.1}
    return [_spoiled(each, chance) for each in value] if isinstance(value, list) else value


def test_odd_fields_cause_no_internal_error_and_no_negative_count():
    chance, replies = random.Random(17), []
    cases = [(path, body, [reply]) for path, body, reply, _ in CALLS.values()] + [
        (path, body, [json.loads(piece.removeprefix(b"data:")) for piece in answer.pieces])
        for path, body, answer in STREAMS.values()
    ]
    client = httpx.Client(transport=httpx.MockTransport(lambda _: replies.pop()))
    with turntrace.capture(privacy="full-debug") as captured:
        for path, body, documents in cases * 40:
            texts = [json.dumps(_spoiled(each, chance)) for each in documents]
            text = texts[0] if len(texts) == 1 else "".join(f"data: {each}\n\n" for each in texts)
            replies.append(httpx.Response(200, text=text, headers={"content-type": "application/json"}))
            client.post(f"http://127.0.0.1{path}", content=json.dumps(_spoiled(body, chance)))
    assert len(captured.spans) > len(cases)
    assert all(
        size >= 0 for span in captured.spans for size in (*(tokens(span) or ()), *measures(span).values())
    )
