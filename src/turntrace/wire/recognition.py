"""Tells a call's format by its reply, where the path does not."""

from turntrace.wire.reader import marks_of

MAX_SEARCHED_BYTES = 64 << 10  # At each end of the reply.
# What only a format's replies say, the most telling first.
_SIGNS = (
    (rb'"billed_units"|"type":"message-start"|"event_type":"stream-start"', ("cohere.chat", "cohere.embed")),
    (rb'"object":"response"|"type":"response\.', ("openai.responses",)),
    (rb'"choices":\[', ("openai.chat", "openai.completions")),
    (rb'"type":"message(_start)?"', ("anthropic.messages",)),
    (rb'"candidates":\[|"promptFeedback"', ("gemini.generate",)),
    (rb'"embedding":[\["]', ("openai.embeddings",)),
    (rb'"relevance_score"', ("rerank",)),
    (rb'"pages_processed"', ("ocr",)),
    (rb'"created_at":"[^"]*",\s*"message"', ("ollama.chat",)),
)
_PATTERNS = [(marks_of(sign)[0], apis) for sign, apis in _SIGNS]


def formats_like(chunks: list[bytes]) -> list[str]:
    """Return the formats that a reply beginning with `chunks` may have, the likeliest first."""
    data = b"".join(chunks)
    if len(data) > 2 * MAX_SEARCHED_BYTES:
        data = data[:MAX_SEARCHED_BYTES] + data[-MAX_SEARCHED_BYTES:]
    return [api for pattern, apis in _PATTERNS if pattern.search(data) for api in apis]
