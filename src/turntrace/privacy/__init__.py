"""The one gate that all text passes through: what may leave, masked, then cut."""
