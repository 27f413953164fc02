"""Which adapter serves which packages. Listed here so that none is imported before its SDK is."""

# Name: (the adapter's module under `turntrace`, the packages whose import applies it).
# Each package must be a regular one, not a namespace, and hold the modules that are patched.
ADAPTERS: dict[str, tuple[str, tuple[str, ...]]] = {
    "httpx": ("transports.httpx_tap", ("httpx", "httpx2")),
    "client-retries": ("transports.retries", ("openai", "anthropic", "groq", "cerebras.cloud.sdk")),
    "openai-agents": ("agents.openai_agents", ("agents",)),
}
