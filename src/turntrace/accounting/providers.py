"""Who served a call, and so whose price list applies."""

import re
from functools import lru_cache

# A GenAI provider name, the endings of its hosts, and genai-prices' id for it. With "" it has no list
# prices. With None its list, if any, is found by the URL or by the model's maker.
_PROVIDERS = (
    ("openai", "api.openai.com", "openai"),
    ("anthropic", "api.anthropic.com", "anthropic"),
    ("gcp.gemini", "generativelanguage.googleapis.com", "google"),
    ("azure.ai.openai", "openai.azure.com cognitiveservices.azure.com azure-api.net", "azure"),
    ("azure.ai.inference", "ai.azure.com", "azure"),
    ("openrouter", "openrouter.ai", "openrouter"),
    ("deepseek", "api.deepseek.com", "deepseek"),
    ("groq", "api.groq.com", "groq"),
    ("mistral_ai", "mistral.ai", "mistral"),
    ("x_ai", "api.x.ai", "x-ai"),
    ("perplexity", "api.perplexity.ai", "perplexity"),
    ("cerebras", "api.cerebras.ai", "cerebras"),
    ("cohere", "api.cohere.com api.cohere.ai", "cohere"),
    ("fireworks", "api.fireworks.ai", "fireworks"),
    ("together", "api.together.xyz api.together.ai", "together"),
    ("moonshot_ai", "api.moonshot.ai api.moonshot.cn", "moonshotai"),
    ("github_copilot", "githubcopilot.com", "github-copilot"),
    ("snowflake", "snowflakecomputing.com", ""),
    ("ollama", "ollama.com", ""),
    ("alibaba_cloud", "aliyuncs.com", None),
    ("databricks", "databricks.com azuredatabricks.net", None),
    ("huggingface", "huggingface.co huggingface.cloud", None),
    ("z_ai", "z.ai bigmodel.cn", None),
    ("minimax", "minimax.io minimaxi.com", None),
    ("vercel", "ai-gateway.vercel.sh", None),
    ("cloudflare", "api.cloudflare.com", None),
    ("github_models", "models.github.ai", None),
    ("ibm.watsonx.ai", "ml.cloud.ibm.com", None),
    ("ovhcloud", "ai.cloud.ovh.net", None),
    ("crusoe", "crusoecloud.com", None),
    ("heroku", "inference.heroku.com", None),
)
_NAMED_AS_HOST = (
    *("arcee.ai", "avian.io", "baseten.co", "deepgram.com", "deepinfra.com", "doubleword.ai"),
    *("elevenlabs.io", "hyperbolic.xyz", "jina.ai", "meta.ai", "nebius.ai", "nebius.com", "novita.ai"),
    *("nvidia.com", "sambanova.ai", "scaleway.ai", "siliconflow.cn", "siliconflow.com", "typesafe.ai"),
    *("venice.ai", "voyageai.com", "writer.com"),
)
_BY_ENDING = {f".{host}": (name, list_id) for name, hosts, list_id in _PROVIDERS for host in hosts.split()}
_BY_ENDING |= {f".{host}": (host.partition(".")[0], None) for host in _NAMED_AS_HOST}
_REGIONAL = (
    ("aws.bedrock", r"\.bedrock-(runtime|mantle)[\w.-]*\.(amazonaws\.com|api\.aws)$", "aws"),
    ("aws.sagemaker", r"\.sagemaker\.[\w-]+\.amazonaws\.com$", None),
    ("gcp.vertex_ai", r"[.-]aiplatform\.([\w-]+\.rep\.)?googleapis\.com$", "google"),
)
_FORMAT_NAMES = {"gemini": "gcp.gemini", "google": "gcp.gemini", "bedrock": "aws.bedrock"} | {
    **dict.fromkeys(("images", "speech", "transcription", "decisions"), "openai"),
    "dashscope": "alibaba_cloud",
    "voyage": "voyageai",
    "ocr": "mistral_ai",
    "rerank": "unknown",
}
# What SDKs call a provider, where that is not genai-prices' id for it.
_LIST_IDS = {name: list_id for name, _, list_id in (*_PROVIDERS, *_REGIONAL) if list_id is not None} | {
    "amazon-bedrock": "aws",
    "bedrock": "aws",
    "azure-openai": "azure",
    "azure-openai-responses": "azure",
    "google-vertex": "google",
    "vertex_ai": "google",
    "xai": "x-ai",
}
# These hosts stand for several price lists, told apart by the path.
_ROUTERS = ("huggingface.co", "cloudflare.com", "databricks.com", "azuredatabricks.net")
_LOOPBACK = r"localhost$|127\.|\[?::1\]?$|0\.0\.0\.0$"

_MAKERS = (
    (r"([a-z-]+\.)?anthropic\.claude-", "aws"),
    (r"claude-", "anthropic"),
    (r"gemini-|text-(multilingual-)?embedding-0", "google"),
    (r"(ft:)?(gpt-\d|gpt-[a-z]{3}|chatgpt-|o\d(-|$)|codex-|computer-use-|text-embedding-(3|ada))", "openai"),
)
# Open weights, and local fine-tunes that borrow a hosted model's name.
_NOT_HOSTED = r"gpt-(oss|neo)|gguf|distill|llama|qwen|gemma|:(free|latest)$"


@lru_cache(maxsize=256)
def provider_name(provider: str | None, host: str, api: str) -> str:
    # Clients also say "openai" or "anthropic" of any server that speaks the format.
    if provider and provider not in ("openai", "anthropic"):
        return provider
    if name := _known_host(host)[0] or provider:
        return name
    family = api.partition(".")[0]
    return _FORMAT_NAMES.get(family, family) or "unknown"


def route(host: str, path: str) -> str:
    """Return as much of the path as may choose a price list."""
    return "/".join(path.split("/")[:6]) if host.endswith(_ROUTERS) else ""


def seller(provider: str | None, host: str, path: str, api: str) -> str | None:
    """Return a price list's id, or a URL that may have one. "" is an unknown seller, None has no prices."""
    if api.startswith("ollama"):
        return None
    name, list_id = _known_host(host)
    if api == "decisions" and name != "typesafe":
        # The same models have other prices here, which only OpenAI publishes.
        return "openai-decisions" if name in ("openai", None) else None
    if list_id is not None:
        return list_id or None
    if host:
        return "" if re.match(_LOOPBACK, host) else f"https://{host}{path}"
    name = (provider or "").strip().lower()
    # Clients also say "openai" or "anthropic" of any server that speaks the format.
    return "" if name in ("openai", "anthropic") else _LIST_IDS.get(name, name) if name != "ollama" else None


def maker(model: str) -> str | None:
    """Return the price list of a model that only OpenAI, Anthropic or Google host, whoever relays it."""
    if re.search(_NOT_HOSTED, model):
        return None
    name = model.rpartition("/")[2]
    return next((list_id for pattern, list_id in _MAKERS if re.match(pattern, name)), None)


def _known_host(host: str) -> tuple[str | None, str | None]:
    """Return a host's provider name and price list, as `_PROVIDERS` gives them."""
    dotted = "." + host.lower().rstrip(".")
    if dotted.endswith(("googleapis.com", "amazonaws.com", ".aws")):
        for name, pattern, list_id in _REGIONAL:
            if re.search(pattern, dotted):
                return name, list_id
    return next((known for ending, known in _BY_ENDING.items() if dotted.endswith(ending)), (None, None))
