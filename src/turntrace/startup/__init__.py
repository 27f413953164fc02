"""Turning tracing on and off."""
