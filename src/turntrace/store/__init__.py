"""Traces kept on this machine: writing them, finding them, and adding them up."""
