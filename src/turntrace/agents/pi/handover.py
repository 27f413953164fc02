"""A folder through which a Pi's children find the span that started them.

Oh My Pi fixes its shell's environment when it starts, and an RPC client cannot reach into a running
Pi's, so there `TRACEPARENT` cannot follow the prompts. The folder's name never changes.
"""

import json
import os
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from turntrace.records import Trace
from turntrace.tracing import origin

VARIABLE = "TURNTRACE_HANDOVER"


class Handover:
    """The parent's side. With no folder to write in, children get traces of their own."""

    def __init__(self, folder: str) -> None:
        self.folder = Path(folder)
        self._made = False

    def offer(self, carrier: Mapping[str, str] | None) -> None:
        with suppress(OSError):
            if carrier is None:
                (self.folder / "parent.json").unlink(missing_ok=True)
                return
            if not self._made:
                self.folder.mkdir(mode=0o700)
                self._made = True
            draft = self.folder / "draft.json"
            draft.write_text(json.dumps(carrier), encoding="utf-8")
            draft.replace(self.folder / "parent.json")

    def children(self) -> int:
        """How many prompts of child processes have joined so far."""
        try:
            return (self.folder / "joined").stat().st_size
        except OSError:
            return 0

    def close(self) -> None:
        if self._made:
            self._made = False
            shutil.rmtree(self.folder, ignore_errors=True)


def inherited_trace() -> Trace | None:
    """The child's side: the trace on offer, if any. Taking it tells the parent that we count for ourselves."""
    if folder := os.environ.get(VARIABLE):
        with suppress(OSError, ValueError):
            trace = origin.trace_from(json.loads(Path(folder, "parent.json").read_bytes()))
            with Path(folder, "joined").open("ab") as marks:
                marks.write(b".")
            return trace
    return None
