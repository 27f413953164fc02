"""Where model calls are read: at the wire, once."""

# The same table as `turntrace.agents.ADAPTERS`.
ADAPTERS: dict[str, tuple[str, tuple[str, ...]]] = {
    "httpx": ("transports.httpx_tap", ("httpx", "httpx2")),
    "client-retries": ("transports.retries", ("openai", "anthropic", "groq", "cerebras.cloud.sdk")),
}
