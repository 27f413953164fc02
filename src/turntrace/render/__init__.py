"""Draws traces, in a terminal or a notebook."""
