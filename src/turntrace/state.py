"""What the process has asked for, held apart so that starting needs no heavy import."""

from collections.abc import Mapping
from typing import Any

started = False
overrides: Mapping[str, Any] = {}
# The `Pipeline` for `overrides`, which the first traced call builds.
pipeline: Any = None


def configure(settings: Mapping[str, Any]) -> None:
    global overrides, pipeline
    overrides, pipeline = settings, None
