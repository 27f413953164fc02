"""The one clock of all records and deadlines. A step of the wall clock changes none of its durations.

It agrees with the wall clock as the process starts. Each trace notes how far the two have drifted apart
as it begins, and its times are exported with that offset added.
"""

import time
from functools import partial

MAX_IGNORED_DRIFT_NS = 20_000_000

# `now` gives seconds, for deadlines. Both kinds count a suspend, and neither freezegun nor time-machine
# replaces them.
if hasattr(time, "clock_gettime"):
    _KIND = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)
    now, _steady_ns = partial(time.clock_gettime, _KIND), partial(time.clock_gettime_ns, _KIND)
else:
    now, _steady_ns = partial(time.perf_counter), partial(time.perf_counter_ns)
_EPOCH_NS = time.time_ns() - _steady_ns()
_wall_offset_ns = 0


def now_ns() -> int:
    """Return the time for a record, in nanoseconds."""
    return _steady_ns() + _EPOCH_NS


def wall_offset_ns() -> int:
    """Return how far the wall clock is ahead of `now_ns`. The value stays the same between steps."""
    global _wall_offset_ns
    before, wall, after = now_ns(), time.time_ns(), now_ns()
    if not before - MAX_IGNORED_DRIFT_NS <= wall - _wall_offset_ns <= after + MAX_IGNORED_DRIFT_NS:
        _wall_offset_ns = wall - after
    return _wall_offset_ns


def from_wall(wall_ns: int) -> int:
    """Convert a time that another program has just read from the wall clock. 0, for unknown, stays 0."""
    return wall_ns and wall_ns - wall_offset_ns()


def iso_time(wall_ns: int) -> str:
    """Return a wall-clock time in ISO 8601, in UTC and to the millisecond."""
    seconds, rest = divmod(wall_ns, 10**9)
    return f"{time.strftime('%Y-%m-%dT%H:%M:%S', time.gmtime(seconds))}.{rest // 10**6:03d}Z"
