"""What runs inside a measured process, in the venv of its subject."""
