"""Oh My Pi has an OTLP export of its own, which reads the same variables as ours and is left alone."""

import os
from typing import Any

from turntrace.adapter import warn_once
from turntrace.settings import endpoints, values
from turntrace.settings.load import resolve
from turntrace.settings.model import Endpoint
from turntrace.settings.sources import ENVIRONMENT, Sources


def settings_beside_it() -> dict[str, Any]:
    """Leaves out the places that it sends to. Its spans cannot join our trace, so ours would be a second."""
    sources = Sources({})
    ours, changes = resolve(sources, {}), dict[str, Any]()
    if traces := _endpoint(sources, "traces"):
        shared = [d.name for d in ours.destinations if d.traces and _same_place(traces, d.traces)]
        if shared:
            changes["destinations"] = [d.name for d in ours.destinations if d.name not in shared] or ["local"]
            warn_once(
                f"Oh My Pi sends traces of its own to {' and '.join(shared)}, so turntrace sends none there; "
                "to get turntrace's instead, set OTEL_TRACES_EXPORTER=none"
            )
    metrics = _endpoint(sources, "metrics")
    if metrics and ours.metrics and ours.metrics.url == metrics.url:
        changes["metrics_exporter"] = "none"
        warn_once("Oh My Pi sends token metrics of its own to the OTLP endpoint, so turntrace sends none")
    return changes


def _endpoint(sources: Sources, signal: str) -> Endpoint | None:
    """Where it sends this signal, by its own rules."""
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
