"""How many threads the destinations need."""

from turntrace.settings.model import Settings

_THREADS = {"langfuse": 3, "otlp": 2, "telemetry-dev": 2, "exporter": 1}


def threads_for(settings: Settings) -> int:
    for_metrics = settings.metrics is not None
    return for_metrics + sum(_THREADS.get(destination.kind, 0) for destination in settings.destinations)
