"""Traces kept on this machine: their files, and reading them."""
