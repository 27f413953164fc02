"""The further formats of the wide table. A request grows with its texts, and a reply with its words."""

from benchmarks.child.script import INPUT_TOKENS, OPENAI_MODEL, PROMPT

_TEXT = ("Some words of a document. " * 48)[:INPUT_TOKENS]  # Speech is counted in characters.
_BASE64 = "QUJD" * 2500
_TOKENS = {"input_tokens": INPUT_TOKENS, "output_tokens": 20}
_BILLED = {"billed_units": _TOKENS}


def _turns(texts):
    return [{"role": "user", "content": text} for text in (*texts, PROMPT)]


def _cohere(words):
    events = [{"type": "content-delta", "delta": {"message": {"content": {"text": each}}}} for each in words]
    return None, [*events, {"type": "message-end", "delta": {"finish_reason": "COMPLETE", "usage": _BILLED}}]


def _dashscope(words):
    ends = [*("null" for _ in words[1:]), "stop"]
    outputs = ({"text": word, "finish_reason": end} for word, end in zip(words, ends, strict=True))
    return None, [{"output": output, "usage": _TOKENS} for output in outputs]


def _gateway(words):
    choice = {"message": {"role": "assistant", "content": "".join(words)}, "finish_reason": "stop"}
    return {"choices": [choice], "usage": _TOKENS}


# Each is a path, the request for some texts, and the reply (or its events too) for some words.
TASKS = {
    "images": (
        "/v1/images/generations",
        lambda texts: {"model": "gpt-image-1", "prompt": PROMPT},
        lambda words: {"data": [{"b64_json": _BASE64 * len(words)}], "usage": _TOKENS},
    ),
    "speech": (
        "/v1/audio/speech",
        lambda texts: {"model": "tts-1", "input": _TEXT},
        lambda words: {"audio_data": _BASE64 * len(words)},
    ),
    "transcription": (
        "/v1/audio/transcriptions",
        lambda texts: {"model": "gpt-4o-transcribe"},
        lambda words: {"text": "".join(words), "usage": _TOKENS},
    ),
    "rerank": (
        "/v1/rerank",
        lambda texts: {"model": "rerank-2", "query": PROMPT, "documents": texts},
        lambda words: {
            "data": [{"index": n, "relevance_score": 0.5} for n in range(len(words))],
            "usage": {"total_tokens": INPUT_TOKENS},
        },
    ),
    "ocr": (
        "/v1/ocr",
        lambda texts: {"model": "mistral-ocr-latest", "document": {"document_url": _BASE64 * len(texts)}},
        lambda words: {
            "pages": [{"markdown": _TEXT}] * len(words),
            "usage_info": {"pages_processed": INPUT_TOKENS},
        },
    ),
    "decisions": (
        "/v1/decisions",
        lambda texts: {"model": "gpt-6-luna", "input": _turns(texts), "questions": [{"name": "late"}]},
        lambda words: {"answers": [{"probability": 0.5}] * len(words), "usage": _TOKENS},
    ),
    "gemini-cache": (
        "/v1beta/cachedContents",
        lambda texts: {"model": "gemini-2.5-flash", "contents": [{"parts": [{"text": t}]} for t in texts]},
        lambda words: {"usageMetadata": {"totalTokenCount": INPUT_TOKENS}},
    ),
    "cohere-chat": (
        "/v2/chat",
        lambda texts: {"model": "command-a-03-2025", "messages": _turns(texts), "stream": True},
        _cohere,
    ),
    "cohere-embed": (
        "/v2/embed",
        lambda texts: {"model": "embed-v4.0", "texts": texts},
        lambda words: {"embeddings": {"float": [[0.123456] * 1024] * len(words)}, "meta": _BILLED},
    ),
    "dashscope": (
        "/api/v1/services/aigc/text-generation/generation",
        lambda texts: {
            "model": "qwen-max",
            "input": {"messages": _turns(texts)},
            "parameters": {"incremental_output": True, "stream": True},
        },
        _dashscope,
    ),
    "gateway": ("/own/path", lambda texts: {"model": OPENAI_MODEL, "messages": _turns(texts)}, _gateway),
}


def call(url, name, texts):
    """One request with no client library. A transcription uploads 100 KB for each text."""
    import httpx2

    path, request, _ = TASKS[name]
    client, body = httpx2.Client(), request([f"{n} {_TEXT}" for n in range(texts)])
    given = {"json": body}
    if name == "transcription":
        given = {"data": body, "files": {"file": bytes(100_000 * texts)}}
    return lambda: client.post(url + path, **given).text
