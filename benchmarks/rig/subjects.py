"""Who is measured, and how each is installed and set up. Peers get their cheapest settings."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

# The distro is what makes `opentelemetry-instrument` set up an SDK and an exporter.
_DISTRO = ("opentelemetry-distro==0.67b1", "opentelemetry-exporter-otlp-proto-http==1.46.1")
_OTLP = {"OTEL_EXPORTER_OTLP_ENDPOINT": "{url}/otlp"}
_TRACES_ONLY = _OTLP | {
    "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf",
    "OTEL_EXPORTER_OTLP_COMPRESSION": "none",
    "OTEL_METRICS_EXPORTER": "none",
    "OTEL_LOGS_EXPORTER": "none",
}
LANGFUSE = {
    "LANGFUSE_BASE_URL": "{url}/langfuse",
    "LANGFUSE_PUBLIC_KEY": "pk-benchmark",
    "LANGFUSE_SECRET_KEY": "sk-benchmark",
}
_HIDDEN = ("INPUTS", "OUTPUTS", "LLM_TOOLS", "LLM_INVOCATION_PARAMETERS")
_GENAI_CONTENT = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"


@dataclass(frozen=True, eq=False)
class Subject:
    name: str
    role: str = "peer"  # Or `ours`, or `bare`.
    requirements: tuple[str, ...] = ()
    # A function in `child/starters.py`, which is given the workload's parts for this subject.
    # Without one, the parts are instrumentor packages to install.
    starter: str | None = None
    launcher: bool = False
    first_run: bool = False  # turntrace has not yet saved the prices that it looks up.
    every_second: bool = False  # A peer set to send as often as turntrace does.
    environment: Mapping[str, str] = field(default_factory=dict)
    # The content modes that it has, and the variables that choose each.
    contents: Mapping[str, Mapping[str, str]] = field(default_factory=lambda: {"off": {}, "on": {}})

    @property
    def label(self):
        return f"{self.name} (1 s)" if self.every_second else self.name


def sending_every_second(peer):
    interval = {"OTEL_BSP_SCHEDULE_DELAY": "1000", "LANGFUSE_FLUSH_INTERVAL": "1"}
    return replace(peer, every_second=True, environment={**peer.environment, **interval})


def _instrumentor(name, off, on, **environment):
    return Subject(
        name,
        requirements=_DISTRO,
        launcher=True,
        environment=_TRACES_ONLY | environment,
        contents={"off": off, "on": on},
    )


BARE = Subject("bare", role="bare")
SECOND_BARE = replace(BARE, name="second bare")
TURNTRACE = Subject(
    "turntrace",
    role="ours",
    requirements=("yappi",),  # Imported only to profile.
    launcher=True,
    environment=_OTLP,
    contents={"off": {}, "on": {"TURNTRACE_PRIVACY": "full-debug"}},
)
TURNTRACE_ENABLED = replace(
    TURNTRACE, name="turntrace (env)", launcher=False, environment=_OTLP | {"TURNTRACE_ENABLED": "true"}
)
TURNTRACE_FIRST_RUN = replace(TURNTRACE, name="turntrace (first run)", first_run=True)
PEERS = (
    _instrumentor(
        "openinference",
        {f"OPENINFERENCE_HIDE_{each}": "true" for each in _HIDDEN},
        {},
        # It makes attributes of each message, and at the default limit a long history loses its usage.
        OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT="100000",
    ),
    _instrumentor(
        "openllmetry",
        {"TRACELOOP_TRACE_CONTENT": "false"},
        {},
        TRACELOOP_METRICS_ENABLED="false",
        TRACELOOP_TELEMETRY="false",
    ),
    _instrumentor("otel-genai", {_GENAI_CONTENT: "NO_CONTENT"}, {_GENAI_CONTENT: "SPAN_ONLY"}),
    Subject(
        "logfire",
        requirements=("logfire==6.3.0", "genai-prices==0.4.2"),
        starter="logfire",
        environment=_TRACES_ONLY,
        contents={"on": {}},
    ),
    Subject(
        "langfuse",
        requirements=("langfuse==5.4.0",),
        starter="langfuse",
        environment=LANGFUSE
        | {"LANGFUSE_OTEL_COMPRESSION": "none", "LANGFUSE_MEDIA_UPLOAD_ENABLED": "false"},
    ),
    Subject("openlit", requirements=("openlit==1.45.0",), starter="openlit", environment=_TRACES_ONLY),
    _instrumentor(
        "anthropic-builtin",
        {},
        {"ANTHROPIC_OPEN_TELEMETRY_TRACES_CONTENT_MODE": "content"},
        ANTHROPIC_OPEN_TELEMETRY="true",
    ),
)
SUBJECTS = {each.name: each for each in (TURNTRACE, *PEERS)}
