"""Which revision of the app's code is running. Never its branch, remote or path."""

import os
import subprocess
import threading

from turntrace.model.finished import Attributes
from turntrace.util.diagnostics import suppress
from turntrace.util.threads import start_thread

TIMEOUT = 3.0
_STATUS = ("status", "--porcelain=v2", "--branch", "--untracked-files=normal", "--no-ahead-behind")


class Source:
    """Asks git once, on a thread of its own, about the working directory."""

    def __init__(self) -> None:
        self._facts: Attributes = {"source_type": "unavailable"}
        self._done = threading.Event()
        if not start_thread(self._ask, "turntrace-git"):
            self._ask()

    def facts(self, wait: bool) -> Attributes:
        """Return the attributes, or none if git is still running and the caller cannot wait."""
        if wait and not self._done.wait(TIMEOUT):
            self._done.set()
        return self._facts if self._done.is_set() else {}

    def _ask(self) -> None:
        with suppress(OSError, subprocess.SubprocessError):
            # Without optional locks, git cannot get in the way of the app's own use of it.
            result = subprocess.run(
                ["git", "--no-optional-locks", "-c", "core.fsmonitor=false", *_STATUS],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=TIMEOUT,
                env={**os.environ, "LC_ALL": "C"},
            )
            if result.returncode == 0:
                self._facts = _read_status(result.stdout.splitlines())
            elif b"not a git repository" in result.stderr:
                self._facts = {"source_type": "non-git"}
        self._done.set()


def _read_status(lines: list[bytes]) -> Attributes:
    facts: Attributes = {
        "source_type": "git-repo",
        "git_dirty": any(not line.startswith(b"#") for line in lines),
        "git_detached": b"# branch.head (detached)" in lines,
    }
    for line in lines:
        if line.startswith(b"# branch.oid ") and not line.endswith(b"(initial)"):
            facts["vcs.ref.head.revision"] = line.split()[-1].decode()
    return facts
