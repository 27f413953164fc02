"""Destinations: where finished spans go, and how they get there."""
