"""Says what went wrong in a trace. Content is compared in memory: only codes, positions and counts leave."""
