"""Every type of destination. A row names its code, so that nothing is imported before it is needed."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace


class DestinationType(Struct, kw_only=True, frozen=True):
    name: str  # As `TURNTRACE_DESTINATIONS` takes it. It also gives `TURNTRACE_<NAME>_PRIVACY`.
    # The next three are `module:name`, under `turntrace`.
    open: str  # A subclass of `Destination`.
    read: str | None = None  # (Sources) -> DestinationSettings, or None if they are faulty.
    check: str | None = None  # For `turntrace test`: (Trial) -> a line of text. It raises `CheckFailed`.
    title: str = ""  # In messages, if it is a vendor that has keys.
    needs: tuple[str, ...] = ()  # Settings that turn it on. Each one's variable is its key in upper case.
    options: tuple[str, ...] = ()  # Its other settings.
    address: str = ""  # What `turntrace status` shows if it has no URL.
    selectable: bool = True  # False if only code can ask for it.
    sampled: bool = True
    stores: bool = False  # It keeps traces on this machine, where the commands read them.
    over_grpc: str | None = None  # The type that stands in for it if the OTLP protocol is gRPC.
    follows_otel: bool = False  # OpenTelemetry's variables for the sampler and for content apply to it.
    shape: Literal["genai", "langfuse"] = "genai"  # Of the content attributes.
    takes_bytes: bool = False  # Content may reach it as UTF-8 bytes.
    takes_scores: bool = False  # Built-in scores reach it as scores, and not only as attributes.
    live: bool = False  # It is told when a span starts, and is called on the app's threads.
    uses_app_objects: bool = False  # At exit it must be flushed before the app shuts them down.
    spooled: Mapping[str, Literal["traces", "logs"]] = {}  # Each signal that it spools, and its endpoint.
    threads: int = 0  # Started ahead of need, for sending.


def load(reference: str) -> Any:
    """Import and return what a row names."""
    module, _, name = reference.partition(":")
    return getattr(import_module(f"turntrace.{module}"), name)


_OVER_OTLP = DestinationType(
    name="otlp",
    open="destinations.otlp:OtlpDestination",
    check="checks.trial:check_otlp",
    takes_bytes=True,
    spooled={"spans": "traces", "logs": "logs", "scores": "logs"},
    threads=2,
)
_ROWS = (
    DestinationType(
        name="langfuse",
        open="destinations.langfuse.destination:LangfuseDestination",
        read="settings.endpoints:langfuse",
        check="checks.langfuse_check:check",
        title="Langfuse",
        needs=("langfuse_public_key", "langfuse_secret_key"),
        options=(
            "langfuse_base_url",
            "langfuse_timeout",
            "langfuse_tracing_enabled",
            "langfuse_privacy_preset",
            "langfuse_media_upload_enabled",
            "langfuse_otel_traces_export_path",
            "langfuse_otel_compression",
            "langfuse_max_ingestion_batch_bytes",
            "langfuse_max_fallback_total_bytes",
        ),
        shape="langfuse",
        takes_bytes=True,
        takes_scores=True,
        spooled=dict.fromkeys(("spans", "scores", "media", "unconfirmed"), "traces"),
        threads=3,
    ),
    replace(
        _OVER_OTLP,
        read="settings.endpoints:otlp_destination",
        needs=("otlp_endpoint", "otlp_traces_endpoint"),
        over_grpc="app",
        follows_otel=True,
    ),
    replace(
        _OVER_OTLP,
        name="telemetry-dev",
        read="settings.endpoints:telemetry_dev",
        title="telemetry.dev",
        needs=("telemetry_dev_api_key",),
        options=("telemetry_dev_base_url",),
    ),
    DestinationType(
        name="local",
        open="destinations.local:LocalDestination",
        check="checks.trial:check_local",
        address="{directory}",
        sampled=False,
        stores=True,
        takes_bytes=True,
    ),
    DestinationType(
        name="app",
        open="destinations.app:AppDestination",
        follows_otel=True,
        address="the app's own tracer provider",
        live=True,
        uses_app_objects=True,
    ),
    DestinationType(
        name="exporter",
        open="destinations.exporter:ExporterDestination",
        address="an exporter given in code",
        selectable=False,
        uses_app_objects=True,
        threads=1,
    ),
    DestinationType(
        name="memory", open="destinations.memory:MemoryDestination", selectable=False, takes_scores=True
    ),
)
TYPES = {row.name: row for row in _ROWS}
