"""The environment that tests and their child processes run in."""

from pathlib import Path

# Settings of ours, of backends and of providers. None may reach a test from the developer's shell.
FOREIGN_PREFIXES = (
    *("TURNTRACE_", "LANGFUSE_", "OTEL_", "TELEMETRY_DEV_", "PI_", "TRACEPARENT", "TRACESTATE", "BAGGAGE"),
    *("OPENAI_", "ANTHROPIC_", "CLAUDE", "GEMINI_", "GOOGLE_", "AWS_", "AZURE_", "OPENROUTER_", "GROQ_"),
    *("MISTRAL_", "LANGCHAIN_", "LANGSMITH_", "LOGFIRE_", "PHOENIX_", "MLFLOW_", "TRACELOOP_"),
)

# Every SDK's own telemetry, update check, price download and cloud metadata probe.
OFFLINE = {
    "AGNO_TELEMETRY": "false",
    "ANONYMIZED_TELEMETRY": "false",
    "AWS_EC2_METADATA_DISABLED": "true",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
    "CREWAI_TESTING": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "DO_NOT_TRACK": "1",
    "GRADIO_ANALYTICS_ENABLED": "False",
    "HAYSTACK_TELEMETRY_ENABLED": "false",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "NO_GCE_CHECK": "true",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
    "STREAMLIT_BROWSER_GATHER_USAGE_STATS": "false",
    "TRACELOOP_TELEMETRY": "false",
}


def scratch_folders(root: Path):
    """Variables that keep all that a program would read or write in the user's folders under `root`."""
    home = root / "home"
    home.mkdir(parents=True, exist_ok=True)
    folders = {
        "HOME": home,
        "USERPROFILE": home,
        "XDG_CONFIG_HOME": home / ".config",
        "XDG_STATE_HOME": home / ".local/state",
        "XDG_DATA_HOME": home / ".local/share",
        "CLAUDE_CONFIG_DIR": home / ".claude",
        "TURNTRACE_DIR": root / "turntrace",
    }
    return {name: str(path) for name, path in folders.items()}


def model_env(model):
    """Variables that point the OpenAI, Anthropic and Google clients at a scripted model."""
    return {
        "OPENAI_BASE_URL": f"{model.url}/v1",
        "ANTHROPIC_BASE_URL": model.url,
        "GOOGLE_GEMINI_BASE_URL": model.url,
        **dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GOOGLE_API_KEY"), "unused"),
    }
