"""One small file for each agent SDK: its runs, tools and sessions."""

# Listed here so that no adapter is imported before its SDK is.
# Name: (the adapter's module under `turntrace`, the packages whose import applies it).
# Each package must be a regular one, not a namespace, and hold the modules that are patched.
ADAPTERS: dict[str, tuple[str, tuple[str, ...]]] = {
    "agent-framework": ("agents.agent_framework", ("agent_framework",)),
    "agno": ("agents.agno", ("agno",)),
    "claude-agent-sdk": ("agents.claude_agent_sdk", ("claude_agent_sdk",)),
    "crewai": ("agents.crewai", ("crewai",)),
    "google-adk": ("agents.google_adk", ("google.adk",)),
    "langgraph": (
        "agents.langgraph",
        ("langgraph.pregel", "langgraph.prebuilt", "langchain", "langchain_core", "deepagents"),
    ),
    "llama-index": ("agents.llama_index", ("llama_index.core", "workflows")),
    "mcp": ("agents.mcp", ("mcp",)),
    "openai-agents": ("agents.openai_agents", ("agents",)),
    "pi-rpc": ("agents.pi.rpc", ("pi_agent",)),
    "pydantic-ai": ("agents.pydantic_ai", ("pydantic_ai",)),
    "smolagents": ("agents.smolagents", ("smolagents",)),
    "strands": ("agents.strands", ("strands",)),
    "tau": ("agents.pi.tau", ("tau_ai", "tau_agent", "tau_coding")),
}
