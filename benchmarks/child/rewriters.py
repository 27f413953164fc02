"""Starts those of OpenInference's packages that rewrite an SDK's own spans."""

from importlib.metadata import distributions
from pkgutil import resolve_name


def start_rewriter(distribution, processor):
    """Whether it is installed, and so started. It must see spans before the exporter's processor does."""
    if not any(distributions(name=distribution)):
        return False
    from opentelemetry import trace

    processors = trace.get_tracer_provider()._active_span_processor
    processors._span_processors = (resolve_name(processor)(), *processors._span_processors)
    return True
