"""Turns records into span attributes."""
