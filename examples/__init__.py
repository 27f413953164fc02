"""Programs that run with no key, against a scripted model."""
