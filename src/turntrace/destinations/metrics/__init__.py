"""The GenAI metrics, over OTLP."""
