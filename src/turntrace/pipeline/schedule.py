"""When the worker seals a batch. Each has a fixed cost, so records wait for others as long as they may."""

import math

from turntrace.util.clock import now

# An idle process still seals this often, to send what other processes have left in the spool.
MAX_IDLE_SECONDS = 5.0


class Schedule:
    def __init__(self) -> None:
        self.oldest: float | None = None  # When the oldest record that is in no batch was finished.
        self._last_due: float | None = None
        self._last_batch = -math.inf
        self._batch_seconds = 0.0  # How long the last batch took to make.

    def seconds_left(self, interval: float) -> float:
        """Return the time until a batch is due: early enough to be made within `interval`."""
        if self._last_due is None:
            return 0.0  # The first one opens the destinations.
        oldest = self.oldest
        waiting_since = self._last_due if oldest is None else oldest
        return waiting_since + interval - min(self._batch_seconds, interval / 2) - now()

    def begin_interval(self) -> bool:
        """Start the next wait. Return whether the one that has ended calls for a batch."""
        had_records, self.oldest, self._last_due = self.oldest is not None, None, now()
        return had_records or self._last_due >= self._last_batch + MAX_IDLE_SECONDS

    def note_batch(self) -> None:
        """Note that a batch was made since `begin_interval`."""
        self._last_batch = self._last_due or 0.0
        self._batch_seconds = now() - self._last_batch
