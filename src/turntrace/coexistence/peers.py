"""The other tracers that we know by name."""

from typing import NamedTuple


class Peer(NamedTuple):
    name: str
    distribution: str  # Its name, or the start of its packages' names.
    scope: str  # The start of its spans' instrumentation scope.
    traces: str
    off_switch: str


_DISABLE = "add it to OTEL_PYTHON_DISABLED_INSTRUMENTATIONS, or remove its instrument() call"

PEERS = (
    Peer(
        "OpenInference",
        "openinference-instrumentation-",
        "openinference.",
        "model calls and agents",
        _DISABLE,
    ),
    Peer("OpenLLMetry", "traceloop-sdk", "opentelemetry.instrumentation.", "model calls", _DISABLE),
    Peer(
        "OpenTelemetry GenAI", "opentelemetry-util-genai", "opentelemetry.util.genai", "model calls", _DISABLE
    ),
    Peer("Logfire", "logfire", "logfire", "model calls", "remove its logfire.instrument_*() call"),
    Peer("OpenLIT", "openlit", "openlit", "model calls and agents", "remove openlit.init()"),
    Peer(
        "Langfuse's SDK",
        "langfuse",
        "langfuse-sdk",
        "openai and LangChain calls",
        "import openai in place of langfuse.openai, or remove its CallbackHandler",
    ),
    Peer(
        "anthropic's built-in tracing",
        "anthropic",
        "com.anthropic.sdk",
        "its own calls",
        "set ANTHROPIC_OPEN_TELEMETRY=false",
    ),
    Peer(
        "Strands' built-in tracing",
        "strands-agents",
        "strands.telemetry",
        "its own agents",
        "set STRANDS_OTEL_DISABLED=true (Strands 1.72 and later)",
    ),
    Peer(
        "ADK's built-in tracing",
        "google-adk",
        "gcp.vertex.agent",
        "its own agents",
        "it has no switch, so point the app's tracer provider elsewhere",
    ),
    Peer(
        "Agent Framework's built-in tracing",
        "agent-framework-core",
        "agent_framework",
        "its own agents",
        "set ENABLE_INSTRUMENTATION=false",
    ),
    Peer(
        "Pydantic AI's built-in tracing",
        "pydantic-ai-slim",
        "pydantic-ai",
        "its own agents",
        "remove its instrument setting",
    ),
)


def peer_of(scope: str) -> Peer | None:
    return next((peer for peer in PEERS if scope.startswith(peer.scope)), None)
