"""Which wire format a URL path speaks. Every HTTP request of the app passes here, so it stays light."""

from functools import lru_cache

# By the path's last segment, or its custom method after a colon: (the format, what else the path must hold).
_ENDINGS = {
    "completions": ("openai.completions", ""),
    "responses": ("openai.responses", ""),
    "compact": ("openai.responses", "/responses/compact"),
    "embeddings": ("openai.embeddings", ""),
    "messages": ("anthropic.messages", ""),
    "rawPredict": ("anthropic.messages", "/anthropic/"),
    "streamRawPredict": ("anthropic.messages", "/anthropic/"),
    "generateContent": ("gemini.generate", ":"),
    "streamGenerateContent": ("gemini.generate", ":"),
    "interactions": ("gemini.interactions", "/v1"),
    "embedContent": ("gemini.embed", ":"),
    "batchEmbedContents": ("gemini.embed", ":"),
    "predict": ("gemini.embed", "embedding"),
    "converse": ("bedrock.converse", "/model/"),
    "converse-stream": ("bedrock.converse", "/model/"),
    "invoke": ("bedrock.invoke", "/model/"),
    "invoke-with-response-stream": ("bedrock.invoke", "/model/"),
    "chat": ("ollama.chat", "/api/chat"),
    "generate": ("ollama.generate", "/api/generate"),
    "embed": ("ollama.embed", "/api/embed"),
}


@lru_cache(maxsize=128)
def api_for(path: str) -> str | None:
    """The format of a POST to `path`. Other services have such paths too, so the body has the last word."""
    path = path.rstrip("/")
    found = _ENDINGS.get(path[max(path.rfind("/"), path.rfind(":")) + 1 :])
    if found is None or found[1] not in path:
        return None
    return "openai.chat" if path.endswith("/chat/completions") else found[0]


def fetched_api_for(path: str) -> str | None:
    """The format of the earlier call that `path` fetches or cancels, which may be a background one."""
    collection, _, name = path.removesuffix("/cancel").rpartition("/")
    if collection.endswith("/responses") and name.startswith(("resp_", "resp-")):
        return "openai.responses"
    return "gemini.interactions" if collection.endswith("/interactions") and "/v1" in collection else None


def model_in(path: str) -> str | None:
    """The model that a path of Google's or Bedrock's names. A Bedrock ARN has slashes and colons in it."""
    if "/model/" in path:
        return path.partition("/model/")[2].rpartition("/")[0] or None
    return path.rpartition(":")[0].rpartition("/")[2] or None
