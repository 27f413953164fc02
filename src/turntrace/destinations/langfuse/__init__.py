"""Langfuse's routes: spans by OTLP or legacy ingestion, scores, and media."""
