"""The short waterfall that a program prints as it exits."""

import sys
from contextlib import suppress
from pathlib import Path

from rich.text import Text

from turntrace.export.local.store import Store
from turntrace.view.text import new_console
from turntrace.view.tree import ordered
from turntrace.view.waterfall import Waterfall

_MOST_SPANS = 20
_ADVICE = "turntrace: kept on this machine only; `turntrace setup` chooses a destination"


def draw_at_exit(directory: Path, trace_id: int, since_ns: int, advise: bool) -> None:
    # Stderr may be gone or closed by now, and the store's folder unreadable.
    with suppress(OSError, ValueError):
        # Read back from the store, which also has the spans of this trace's child processes.
        nodes = ordered(Store(directory, since_ns).trace(f"{trace_id:032x}"))
        if not nodes or sys.stderr is None:
            return
        console = new_console(sys.stderr)
        if console.is_jupyter:
            return
        lines = [Text(), *Waterfall(nodes, console).lines(_MOST_SPANS)]
        if advise:
            lines.append(Text(_ADVICE, "dim"))
        # Not printed by rich itself, which answers a broken pipe by exiting with a status of its own.
        with console.capture() as drawn:
            console.print(Text("\n").join(lines), soft_wrap=True)
        sys.stderr.write(drawn.get())
        sys.stderr.flush()
