"""The folder through which a Pi's children find the span that started them.

Oh My Pi fixes its shell's environment when it starts, and an RPC client cannot reach into a running
Pi's, so there `TRACEPARENT` cannot follow the prompts. The folder's name never changes.
"""

import json
import os
import shutil
from pathlib import Path

from turntrace.adapter import parent_file, suppress

_MARKS = "joined"


class ParentOffer:
    """Writes the parent's span to the folder. If that fails, children get traces of their own."""

    def __init__(self, folder: str) -> None:
        self.folder = Path(folder)
        self.carrier: dict[str, str] | None = None
        self._offers: dict[object, dict[str, str]] = {}
        self._made = False

    def offer(self, owner: object, carrier: dict[str, str] | None) -> None:
        """Set or withdraw `owner`'s span. Subagents share one environment, so the latest wins."""
        self._offers.pop(owner, None)
        if carrier is not None:
            self._offers[owner] = carrier
        latest = next(reversed(self._offers.values()), None)
        if latest != self.carrier:
            self.carrier = latest
            with suppress(OSError):
                self._write()

    def children(self) -> int:
        """Return how many prompts of child processes have joined so far."""
        try:
            return (self.folder / _MARKS).stat().st_size
        except OSError:
            return 0

    def close(self) -> None:
        if self._made:
            self._made = False
            shutil.rmtree(self.folder, ignore_errors=True)

    def _write(self) -> None:
        if self.carrier is None:
            (self.folder / parent_file.NAME).unlink(missing_ok=True)
            return
        if not self._made:
            self.folder.mkdir(mode=0o700)
            self._made = True
        draft = self.folder / "draft"
        draft.write_text(json.dumps(self.carrier), encoding="utf-8")
        draft.replace(self.folder / parent_file.NAME)


def announce_child() -> None:
    """Tell a parent Pi that our model calls are recorded, so that it does not count its tool's total too."""
    if folder := os.environ.get(parent_file.VARIABLE):
        with suppress(OSError), Path(folder, _MARKS).open("ab") as marks:
            marks.write(b".")
