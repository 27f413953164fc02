"""The store as commands open it: from the settings, and able to say why an answer is empty or short."""

import re

import click

from turntrace.cli.output import note
from turntrace.render.empty_store import local_is_off, why_empty
from turntrace.render.text import counted
from turntrace.settings.load import resolve
from turntrace.settings.sources import Sources
from turntrace.store import files
from turntrace.store.reader import Ambiguous, Store
from turntrace.store.trace import StoredTrace


class UserStore(Store):
    def __init__(self, since_ns: int = 0, read_only: bool = False) -> None:
        # Faulty settings give no warning here: `turntrace status` explains them.
        self.settings = resolve(Sources({}))
        super().__init__(self.settings.directory, since_ns, read_only)

    def find_typed(self, typed_id: str | None) -> StoredTrace:
        """Return the trace that the user named, or else the latest. Fail the command if there is none."""
        try:
            trace = self.find(None if typed_id is None else _trace_id_in(typed_id), with_scores=True)
        except Ambiguous as reason:
            raise click.ClickException(str(reason)) from None
        if trace is None:
            missing = "no stored trace has that id; `turntrace list` shows the latest"
            raise click.ClickException(self.why_nothing("the trace cannot be read", missing))
        return trace

    def why_nothing(self, if_damaged: str, if_unmatched: str) -> str:
        """Return why nothing was found. If files are damaged, fail the command instead."""
        if self.damaged:
            raise click.ClickException(f"{if_damaged}: {self._damage()}")
        return if_unmatched if files.segments(self.directory) else why_empty(self.settings)

    def say_what_is_missing(self) -> None:
        if self.damaged:
            note(self._damage())
        if reason := local_is_off(self.settings):
            note(reason)

    def _damage(self) -> str:
        count = counted(len(self.damaged), "damaged file")
        return f"spans were skipped in {count}, such as {min(self.damaged)}"


def _trace_id_in(typed: str) -> str:
    """Return the hex digits of an id as people paste it: with dashes, in capitals, or ending a link."""
    digits = typed.strip().lower().partition("?")[0].rstrip("/").rpartition("/")[2]
    digits = digits.removeprefix("0x").replace("-", "")
    if not re.fullmatch(r"[0-9a-f]{1,32}", digits):
        raise click.ClickException("TRACE must be a trace's id, which is hex digits")
    return digits
