"""The GenAI metrics, over OTLP."""

from turntrace.destinations.metrics.instruments import Metrics

__all__ = ["Metrics"]
