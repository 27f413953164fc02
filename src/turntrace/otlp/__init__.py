"""Spans and logs as OTLP protobuf, and back."""
