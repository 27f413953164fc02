"""The usual reasons why no trace arrives, each with its remedy."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from operator import attrgetter
from pathlib import Path
from urllib.parse import urlsplit

from turntrace.accounting.price_file import read_prices
from turntrace.cli import installed
from turntrace.cli.flush import stranded
from turntrace.destinations.delivery.maintenance import SpoolSummary
from turntrace.settings import switch, values
from turntrace.settings.destination_types import TYPES
from turntrace.settings.load import off_switch
from turntrace.settings.model import Settings
from turntrace.settings.sources import Sources

_GRPC_PORT = 4317


def reasons(sources: Sources, settings: Settings, spool: list[SpoolSummary]) -> Iterator[str]:
    if not settings.enabled:
        yield f"tracing is switched off by {off_switch(sources)}; remove that"
    yield from sources.problems
    yield from _destinations(sources, settings)
    yield from _packages(settings)
    yield from _files(settings)
    yield from _modules(sources, settings)
    yield from _dotenv()
    for summary in spool:
        if summary.destination is None:
            yield stranded(summary)
        elif summary.items:
            yield f"data for {summary.destination} is waiting in the spool; `turntrace flush` sends it"
        elif summary.error:
            yield f"the last delivery to {summary.destination} failed; `turntrace test` checks it again"


def _destinations(sources: Sources, settings: Settings) -> Iterator[str]:
    kinds = [each.kind for each in settings.destinations]
    named = next(iter(sources.find_all("destinations")), None)
    if not kinds:
        yield f"{named} is none, so traces go nowhere; name a destination there"
    for row in filter(attrgetter("title"), TYPES.values()):
        if off := sources.find_off(f"{row.name}_tracing_enabled"):
            yield f"{row.title} is switched off by {off}; remove that"
        elif named and row.name not in (*kinds, *sources.refused) and sources.find(*row.needs):
            yield f"{row.title} has keys, but {named} leaves it out; add {row.name} there"
    remedy = "use the backend's OTLP/HTTP port, usually 4318, with OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf"
    for each in settings.destinations:
        if each.implicit and each.prints:
            yield "no destination is set, so traces stay on this machine; `turntrace setup` chooses one"
        if each.type.follows_otel and each.traces and urlsplit(each.traces.url).port == _GRPC_PORT:
            yield f"{each.traces.url_setting} has port {_GRPC_PORT}, which is usually gRPC's; {remedy}"
        if each.type.live and each.target is None and each.kind not in sources.read(named, values.words, ()):
            yield (
                "the OTLP protocol is gRPC, so spans go only through the app's own tracer provider, "
                f"which needs opentelemetry-distro and opentelemetry-exporter-otlp; or {remedy}"
            )
        if each.sample_rate == 0:
            setting = next(iter(sources.find_all("sample_rate")), None) or sources.find("traces_sampler")
            yield f"{setting} keeps no trace for {each.name}; raise or remove it"


def _packages(settings: Settings) -> Iterator[str]:
    for sdk in installed.sdks(settings.disabled_adapters):
        if not (sdk.supported or sdk.disabled):
            yield f"{sdk.distribution} {sdk.version} is not supported; run `pip install '{sdk.wanted}'`"
    present = installed.versions()
    lacks_grpc = "opentelemetry-distro" in present and "opentelemetry-exporter-otlp-proto-grpc" not in present
    if lacks_grpc and any(map(_distro_uses_grpc, ("TRACES", "METRICS", "LOGS"))):
        yield (
            "opentelemetry-distro is installed without its gRPC exporter, so opentelemetry-instrument "
            "prints an error and starts only turntrace; set OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf"
        )
    for distribution, entry in installed.self_starting_tracers():
        yield (
            f"{distribution} also starts under opentelemetry-instrument and traces the same calls; "
            f"add {entry} to OTEL_PYTHON_DISABLED_INSTRUMENTATIONS"
        )


def _distro_uses_grpc(signal: str) -> bool:
    get = os.environ.get
    protocol = get(f"OTEL_EXPORTER_OTLP_{signal}_PROTOCOL") or get("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")
    return "otlp" in values.words(get(f"OTEL_{signal}_EXPORTER", "otlp")) and protocol.strip() == "grpc"


def _files(settings: Settings) -> Iterator[str]:
    folder = next(each for each in (settings.directory, *settings.directory.parents) if os.path.exists(each))
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        yield f"{settings.directory} cannot be written; set TURNTRACE_DIR to another folder"
    if settings.prices is not None and not os.path.isfile(settings.prices):
        yield f"there is no price file at {settings.prices}; correct TURNTRACE_PRICES"
    elif settings.prices is not None:
        problems: list[str] = []
        read_prices(settings.prices, problems.append)
        yield from problems


def _modules(sources: Sources, settings: Settings) -> Iterator[str]:
    for key, name, loss in (
        ("tenants", settings.tenant_lookup, "no tenant's data is sent"),
        ("redact", settings.redact, "content is dropped"),
    ):
        module = name.partition(":")[0] if isinstance(name, str) else None
        if module and not installed.has_module(module):
            yield (
                f"{sources.find(key)} names the module {module}, which is neither installed "
                f"nor in this folder; correct it, as {loss} unless the app can import it"
            )


def _dotenv() -> Iterator[str]:
    text = ""
    with suppress(OSError):
        text = Path(".env").read_text("utf-8-sig", "replace") if os.path.isfile(".env") else ""
    line = r"(?m)^[ \t]*(?:export +)?((?:TURNTRACE|LANGFUSE|OTEL|TELEMETRY_DEV)_\w+)[ \t]*=([^#\n]*)"
    found = dict(re.findall(line, text))
    enabled = switch.boolean(found.pop("TURNTRACE_ENABLED", ""))
    if enabled is False:
        yield ".env sets TURNTRACE_ENABLED to false, which switches tracing off in an app that loads it"
    elif enabled and not switch.asked_for():
        yield (
            "TURNTRACE_ENABLED in .env cannot start tracing, as Python starts before the app loads it; "
            "export it, or use `turntrace run`"
        )
    if unseen := [name for name in found if name not in os.environ]:
        yield (
            f".env sets {unseen[0]}, which counts only in an app that loads that file itself; "
            "export its variables for this command to see them"
        )
