"""A steady clock that keeps running while the app's tests have frozen theirs."""

import time
from collections.abc import Callable
from functools import partial

SILENCE_SECONDS = 5.0  # How long exit waits for a destination that makes no progress.

# freezegun replaces `time.monotonic` under every name that a module has for it, but leaves these alone.
now: Callable[[], float] = (
    partial(time.clock_gettime, time.CLOCK_MONOTONIC)
    if hasattr(time, "clock_gettime")
    else partial(time.monotonic)
)
