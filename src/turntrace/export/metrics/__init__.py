"""The GenAI metrics, over OTLP."""

from turntrace.export.metrics.instruments import Metrics

__all__ = ["Metrics"]
