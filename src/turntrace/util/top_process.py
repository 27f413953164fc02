"""Which of a family of traced processes draws the summary as it exits: the first one."""

import os
import time
from collections.abc import Callable

VARIABLE = "TURNTRACE_TOP_PID"

# Handed in as tracing starts, since drawing lies beyond the destination that asks for it.
_draw: Callable[..., None] | None = None
started_ns = time.time_ns()


def claim(draw: Callable[..., None]) -> None:
    """Children inherit the variable, however they are started. A process that is replaced keeps its id."""
    global _draw
    _draw = draw
    os.environ.setdefault(VARIABLE, str(os.getpid()))


def resign() -> None:
    """For a launcher, whose child is the real top."""
    if is_top():
        del os.environ[VARIABLE]


def is_top() -> bool:
    return os.environ.get(VARIABLE) == str(os.getpid())


def family() -> str:
    """Name the top process and all that it started. Containers that share a folder may share its id too."""
    import socket
    import zlib

    return f"{zlib.crc32(os.fsencode(socket.gethostname() + os.environ.get(VARIABLE, ''))):08x}"


def drawer() -> Callable[..., None] | None:
    """None in a process that a traced one started, where a tool's output would show the model our drawing."""
    under_pi = "TURNTRACE_HANDOVER" in os.environ or "turntrace=" in os.environ.get("TRACESTATE", "")
    return _draw if is_top() and not under_pi else None
