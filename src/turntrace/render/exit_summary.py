"""What a program prints as it exits: its last trace, and the totals of the whole process."""

import sys
from collections.abc import Iterator
from pathlib import Path

from rich.console import Console
from rich.text import Text

from turntrace.render.text import counted, flowed, glyphs, new_console
from turntrace.render.totals import headline
from turntrace.render.waterfall import Waterfall
from turntrace.store.reader import Store
from turntrace.store.totals import ProcessTotals
from turntrace.util.diagnostics import suppress
from turntrace.util.runtime import runtime

MAX_SPANS = 20
_ADVICE = "turntrace: kept on this machine only; `turntrace setup` chooses a destination"


def draw_at_exit(directory: Path, trace_id: int, own: ProcessTotals, advise: bool) -> None:
    # Stderr may be gone or closed by now, and the store's folder unreadable.
    with suppress(OSError, ValueError):
        # Read back from the store, which also has the spans of child processes.
        store = Store(directory, runtime.loaded_ns)
        trace = store.find(f"{trace_id:032x}")
        if trace is None or sys.stderr is None:
            return
        console = new_console(sys.stderr)
        if console.is_jupyter:
            return
        lines = [Text(), *Waterfall(trace, console).lines(MAX_SPANS)]
        process = store.with_child_processes(own, runtime.loaded_ns)
        if process.traces > 1 or process.totals.calls > trace.totals.calls:
            lines += _process_lines(process, console)
        if process.totals.findings or trace.totals.findings:
            lines.append(Text("`turntrace explain` says what to change.", "yellow"))
        if advise:
            lines.append(Text(_ADVICE, "dim"))
        # Not printed by rich itself, which answers a broken pipe by exiting with a status of its own.
        with console.capture() as drawn:
            console.print(Text("\n").join(lines), soft_wrap=True)
        sys.stderr.write(drawn.get())
        sys.stderr.flush()


def _process_lines(process: ProcessTotals, console: Console) -> Iterator[Text]:
    parts = [(f"whole process: {counted(process.traces, 'trace')}", "bold"), *headline(process.totals)]
    yield Text()
    yield from flowed(parts, max(40, console.width), glyphs(console))
    yield Text("The last trace is drawn above; `turntrace list` has the others.", "dim")
