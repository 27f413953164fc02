"""Settings: their model, where they come from and how they are read."""
