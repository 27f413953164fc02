"""Realtime voice protocols. Each reads a connection's frames, and tells a `Listener` what they mean."""
