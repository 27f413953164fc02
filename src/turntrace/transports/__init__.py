"""Where model calls are read: at the wire, once."""

# The same table as `turntrace.agents.ADAPTERS`.
ADAPTERS: dict[str, tuple[str, tuple[str, ...]]] = {
    "httpx": ("transports.httpx_tap", ("httpx", "httpx2")),
    "aiohttp": ("transports.aiohttp_tap", ("aiohttp",)),
    "urllib3": ("transports.urllib3_tap", ("urllib3",)),
    "websockets": ("transports.websockets_tap", ("websockets",)),
    "client-retries": (
        "transports.retries",
        ("openai", "anthropic", "groq", "cerebras.cloud.sdk", "google.genai", "botocore", "aiobotocore"),
    ),
}
