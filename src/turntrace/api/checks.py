"""What the calls that record by hand check first."""

import math
from typing import SupportsFloat

from turntrace.recording import spans
from turntrace.startup import control
from turntrace.util.runtime import runtime


def is_recording() -> bool:
    if runtime.started:
        control.patch_the_process()
    return runtime.started and spans.recording("api")


def is_number(value: object) -> bool:
    """Return whether `value` is a finite number. A `Decimal` and NumPy's numbers count."""
    return isinstance(value, SupportsFloat) and math.isfinite(value)
