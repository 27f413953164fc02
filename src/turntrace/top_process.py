"""Which of a family of traced processes draws its last trace as it exits: the first one."""

import os
from collections.abc import Callable

VARIABLE = "TURNTRACE_TOP_PID"

# Handed in as tracing starts, since drawing lies beyond the destination that asks for it.
_draw: Callable[..., None] | None = None


def claim(draw: Callable[..., None]) -> None:
    """Children inherit the variable, however they are started. A process that is replaced keeps its id."""
    global _draw
    _draw = draw
    os.environ.setdefault(VARIABLE, str(os.getpid()))


def resign() -> None:
    """For a launcher, whose child is the real top."""
    if os.environ.get(VARIABLE) == str(os.getpid()):
        del os.environ[VARIABLE]


def drawer() -> Callable[..., None] | None:
    """None in a process that a traced one started, where a tool's output would show the model our drawing."""
    under_pi = "TURNTRACE_HANDOVER" in os.environ or "turntrace=" in os.environ.get("TRACESTATE", "")
    return _draw if os.environ.get(VARIABLE) == str(os.getpid()) and not under_pi else None
