"""The calls for an app's own code. The package exports them by name."""
