"""Who served a call, and so whose price list applies."""

import re
from functools import lru_cache

# A host's ending, its GenAI provider name, and genai-prices' id for it ("" if it has no list prices).
_HOSTS = (
    ("api.openai.com", "openai", "openai"),
    ("api.anthropic.com", "anthropic", "anthropic"),
    ("generativelanguage.googleapis.com", "gcp.gemini", "google"),
    ("openai.azure.com", "azure.ai.openai", "azure"),
    ("cognitiveservices.azure.com", "azure.ai.openai", "azure"),
    ("azure-api.net", "azure.ai.openai", "azure"),
    ("ai.azure.com", "azure.ai.inference", "azure"),
    ("openrouter.ai", "openrouter", "openrouter"),
    ("api.deepseek.com", "deepseek", "deepseek"),
    ("api.groq.com", "groq", "groq"),
    ("mistral.ai", "mistral_ai", "mistral"),
    ("api.x.ai", "x_ai", "x-ai"),
    ("api.perplexity.ai", "perplexity", "perplexity"),
    ("api.cerebras.ai", "cerebras", "cerebras"),
    ("api.cohere.com", "cohere", "cohere"),
    ("api.cohere.ai", "cohere", "cohere"),
    ("api.fireworks.ai", "fireworks", "fireworks"),
    ("api.together.xyz", "together", "together"),
    ("api.together.ai", "together", "together"),
    ("api.moonshot.ai", "moonshot_ai", "moonshotai"),
    ("api.moonshot.cn", "moonshot_ai", "moonshotai"),
    ("githubcopilot.com", "github_copilot", "github-copilot"),
    ("snowflakecomputing.com", "snowflake", ""),
    ("ollama.com", "ollama", ""),
)
# Hosts whose price list, if any, is found by the URL or by the model's maker.
_OTHER_HOSTS = {
    "aliyuncs.com": "alibaba_cloud",
    **dict.fromkeys(("databricks.com", "azuredatabricks.net"), "databricks"),
    **dict.fromkeys(("huggingface.co", "huggingface.cloud"), "huggingface"),
    **dict.fromkeys(("z.ai", "bigmodel.cn"), "z_ai"),
    **dict.fromkeys(("minimax.io", "minimaxi.com"), "minimax"),
    **dict.fromkeys(("nebius.com", "nebius.ai"), "nebius"),
    **dict.fromkeys(("siliconflow.com", "siliconflow.cn"), "siliconflow"),
    "ai-gateway.vercel.sh": "vercel",
    "api.cloudflare.com": "cloudflare",
    "models.github.ai": "github_models",
    "ml.cloud.ibm.com": "ibm.watsonx.ai",
    "ai.cloud.ovh.net": "ovhcloud",
    "crusoecloud.com": "crusoe",
    "inference.heroku.com": "heroku",
    **{
        host: host.partition(".")[0]
        for host in (
            *("arcee.ai", "avian.io", "baseten.co", "deepinfra.com", "doubleword.ai", "elevenlabs.io"),
            "deepgram.com",
            *("hyperbolic.xyz", "jina.ai", "meta.ai", "novita.ai", "nvidia.com", "sambanova.ai"),
            *("scaleway.ai", "typesafe.ai", "venice.ai", "voyageai.com", "writer.com"),
        )
    },
}
_REGIONAL_HOSTS = (
    (r"(^|\.)bedrock-(runtime|mantle)[\w.-]*\.(amazonaws\.com|api\.aws)$", "aws.bedrock", "aws"),
    (r"(^|[.-])aiplatform\.([\w-]+\.rep\.)?googleapis\.com$", "gcp.vertex_ai", "google"),
)
_FORMAT_NAMES = {"gemini": "gcp.gemini", "google": "gcp.gemini", "bedrock": "aws.bedrock"} | {
    **dict.fromkeys(("images", "speech", "transcription", "decisions"), "openai"),
    "dashscope": "alibaba_cloud",
    "voyage": "voyageai",
    "ocr": "mistral_ai",
    "rerank": "unknown",
}
# What SDKs call a provider, where that is not genai-prices' id for it.
_LIST_IDS = {name: list_id for _, name, list_id in (*_HOSTS, *_REGIONAL_HOSTS)} | {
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
    if name := _host_name(host) or provider:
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
    if api == "decisions" and _host_name(host) != "typesafe":
        # The same models have other prices here, which only OpenAI publishes.
        return "openai-decisions" if _host_name(host) in ("openai", None) else None
    if known := _known_host(host):
        return known[1] or None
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


def _host_name(host: str) -> str | None:
    if known := _known_host(host):
        return known[0]
    dotted = "." + host.lower().rstrip(".")
    if re.search(r"\.sagemaker\.[\w-]+\.amazonaws\.com$", dotted):
        return "aws.sagemaker"
    return next((name for ending, name in _OTHER_HOSTS.items() if dotted.endswith(f".{ending}")), None)


def _known_host(host: str) -> tuple[str, str] | None:
    host = host.lower().rstrip(".")
    for ending, name, list_id in _HOSTS:
        if host == ending or host.endswith(f".{ending}"):
            return name, list_id
    if host.endswith(("googleapis.com", "amazonaws.com", ".aws")):
        for pattern, name, list_id in _REGIONAL_HOSTS:
            if re.search(pattern, host):
                return name, list_id
    return None
