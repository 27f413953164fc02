"""What the process has asked for, held apart so that starting needs no heavy import."""

from collections.abc import Callable, Mapping
from typing import Any

started = False
stop: Callable[[], None] | None = None  # For a forked child that must not be traced.
overrides: Mapping[str, Any] = {}
# The `Pipeline` for `overrides`, which the first traced call builds.
pipeline: Any = None


def configure(settings: Mapping[str, Any]) -> None:
    global overrides, pipeline
    overrides, pipeline = settings, None
