"""Applies adapters' patches on import, and follows each patched call to its end."""
