"""Which wire format a URL path speaks. Every HTTP request of the app passes here, so it stays light."""

# By the path's last segment, or its custom method after a colon: (the format, what else the path must hold).
_ENDINGS = {
    "completions": ("openai.completions", ""),
    "responses": ("openai.responses", ""),
    "compact": ("openai.responses", "/responses/compact"),
    "embeddings": ("openai.embeddings", ""),
    "messages": ("anthropic.messages", ""),
    "rawPredict": ("anthropic.messages", "/anthropic/"),
    "streamRawPredict": ("anthropic.messages", "/anthropic/"),
}


def api_for(path: str) -> str | None:
    """The format of a POST to `path`. Other services have such paths too, so the body has the last word."""
    path = path.rstrip("/")
    found = _ENDINGS.get(path[max(path.rfind("/"), path.rfind(":")) + 1 :])
    if found is None or found[1] not in path:
        return None
    return "openai.chat" if path.endswith("/chat/completions") else found[0]


def model_in(path: str) -> str | None:
    """The model that a path of Google's or Bedrock's names. A Bedrock ARN has slashes and colons in it."""
    if "/model/" in path:
        return path.partition("/model/")[2].rpartition("/")[0] or None
    return path.rpartition(":")[0].rpartition("/")[2] or None
