"""Finds prompt cache misses, their causes and their cost."""
