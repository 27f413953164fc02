"""Oh My Pi has an OTLP export of its own, which reads the same variables as ours.

Its spans cannot join our trace, so only one of the two may send to a place. Under `turntrace run` ours
does. An installed extension loads too late to stop the other, and steps aside.
"""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from turntrace.adapter import warn_once
from turntrace.pi import other_extensions
from turntrace.settings import endpoints, files, values
from turntrace.settings.load import resolve
from turntrace.settings.model import Endpoint, Settings
from turntrace.settings.sources import ENVIRONMENT, Sources

# The earlier values of the variables that were set to `none`. The bridge puts them back for children.
_REPLACED = "TURNTRACE_OMP_REPLACED"


def variables_that_stop_it(sources: Sources) -> dict[str, str]:
    """Return the environment that keeps Oh My Pi from sending what we send."""
    ours, stopped = resolve(sources), []
    traces = _endpoint(sources, "traces")
    if _shared(traces, ours) if traces else _may_load_an_endpoint():
        stopped.append("OTEL_TRACES_EXPORTER")
    if _shares_metrics(sources, ours):
        stopped.append("OTEL_METRICS_EXPORTER")
    # A variable cannot be taken from its shell again, so one that was not set gets OpenTelemetry's default.
    earlier = {name: os.environ.get(name, "otlp") for name in stopped}
    return dict.fromkeys(stopped, "none") | {_REPLACED: json.dumps(earlier)}


def settings_beside_it() -> dict[str, Any]:
    """Return the settings that leave out the places to which Oh My Pi still sends."""
    sources, stopped = Sources({}), json.loads(os.environ.get(_REPLACED, "{}"))
    ours, changes = resolve(sources), dict[str, Any]()
    traces = None if "OTEL_TRACES_EXPORTER" in stopped else _endpoint(sources, "traces")
    if traces and (shared := _shared(traces, ours)):
        changes["destinations"] = [d.name for d in ours.destinations if d.name not in shared] or ["local"]
        warn_once(
            f"Oh My Pi sends traces of its own to {' and '.join(shared)}, so turntrace sends none there; "
            "to get turntrace's instead, use `turntrace run omp` or set OTEL_TRACES_EXPORTER=none"
        )
    if "OTEL_METRICS_EXPORTER" not in stopped and _shares_metrics(sources, ours):
        changes["metrics_exporter"] = "none"
        warn_once("Oh My Pi sends token metrics of its own to the OTLP endpoint, so turntrace sends none")
    return changes


def _may_load_an_endpoint() -> bool:
    """Whether one of its `.env` files names an OTLP endpoint, which the bridge would get too."""
    agent = other_extensions.agent_folder("omp")
    for folder in (Path(), agent, agent.parent, Path.home()):
        with suppress(files.Unreadable):
            if (folder / ".env").is_file() and b"OTEL_EXPORTER_OTLP_" in files.read(folder / ".env"):
                return True
    return False


def _shared(theirs: Endpoint, ours: Settings) -> list[str]:
    return [each.name for each in ours.destinations if each.traces and _same_place(theirs, each.traces)]


def _shares_metrics(sources: Sources, ours: Settings) -> bool:
    theirs = _endpoint(sources, "metrics")
    return bool(theirs and ours.metrics and ours.metrics.url == theirs.url)


def _endpoint(sources: Sources, signal: str) -> Endpoint | None:
    """Return where Oh My Pi sends this signal, by its own rules."""
    get, name = os.environ.get, signal.upper()
    exporters = values.words(get(f"OTEL_{name}_EXPORTER", "")) or ("otlp",)
    protocol = get(f"OTEL_EXPORTER_OTLP_{name}_PROTOCOL", get("OTEL_EXPORTER_OTLP_PROTOCOL", ""))
    if "none" in exporters or "otlp" not in exporters or values.word(protocol) not in ("", "http/protobuf"):
        return None
    return endpoints.otlp(sources, signal, ENVIRONMENT)


def _same_place(theirs: Endpoint, ours: Endpoint) -> bool:
    if "x-langfuse-ingestion-version" in ours.headers and "authorization" in ours.headers:
        return endpoints.is_same_project(theirs, ours)
    return theirs.url == ours.url
