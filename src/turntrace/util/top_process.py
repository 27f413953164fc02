"""Which of a family of traced processes draws the summary as it exits: the first one."""

import os

VARIABLE = "TURNTRACE_TOP_PID"


def claim() -> None:
    """Become the top process, unless there is one. Children inherit the variable, and `exec` keeps the id."""
    os.environ.setdefault(VARIABLE, str(os.getpid()))


def resign() -> None:
    """Stop being the top process, as a launcher does for its child."""
    if is_top():
        del os.environ[VARIABLE]


def is_top() -> bool:
    return os.environ.get(VARIABLE) == str(os.getpid())


def family() -> str:
    """Return a name for the top process and its children. The host counts, as containers share ids."""
    import socket
    import zlib

    return f"{zlib.crc32(os.fsencode(socket.gethostname() + os.environ.get(VARIABLE, ''))):08x}"


def may_draw() -> bool:
    """Return False in a child of a traced process, where a tool's output would show the model our drawing."""
    under_pi = "TURNTRACE_HANDOVER" in os.environ or "turntrace=" in os.environ.get("TRACESTATE", "")
    return is_top() and not under_pi
