"""Hands this process over to another program."""

import os
import signal
import subprocess
from collections.abc import Mapping, Sequence


def become(executable: str, command: Sequence[str], env: Mapping[str, str]) -> int:
    """Replace this process by the program, so that signals and the terminal are its own.

    Windows cannot do that, so there it runs as a child and its exit code is returned.
    """
    if os.name == "nt":
        signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C reaches the program too, and is its to answer.
        return subprocess.call([executable, *command[1:]], env=env)
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, which the program would inherit.
        signal.signal(ignored, signal.SIG_DFL)
    return os.execve(executable, list(command), env)
