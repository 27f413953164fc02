"""What every command writes: notes on stderr, JSON, and a progress bar."""

import json
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from turntrace.util.printable import safe

T = TypeVar("T")

_SECONDS_BEFORE_BAR = 0.5


def note(message: str) -> None:
    from turntrace.checks.secrecy import without_secrets

    print(f"turntrace: {safe(without_secrets(message))}", file=sys.stderr, flush=True)


def print_json_list(items: Iterable[Any]) -> None:
    """Print one item to a line as they come. The output is ASCII, so it holds no terminal codes."""
    before = "["
    for item in items:
        sys.stdout.write(f"{before}\n{json.dumps(item)}")
        before = ","
    sys.stdout.write("[]\n" if before == "[" else "\n]\n")


def with_progress(items: Sequence[T], doing: str) -> Iterator[T]:
    """Yield `items`, with a bar on a terminal's stderr once the work proves slow."""
    bar_due = time.monotonic() + _SECONDS_BEFORE_BAR
    for done, item in enumerate(items):
        if time.monotonic() > bar_due and sys.stderr.isatty():
            with progress_bar() as bar:
                yield from bar.track(items[done:], description=doing)
            return
        yield item


def progress_bar() -> Any:
    from rich.progress import Progress

    from turntrace.render.text import new_console

    console = new_console(sys.stderr)
    return Progress(console=console, transient=True, redirect_stdout=False, disable=not sys.stderr.isatty())


@contextmanager
def waiting(doing: str) -> Iterator[None]:
    """Show a moving bar on a terminal's stderr, for work of unknown length."""
    with progress_bar() as bar:
        bar.add_task(doing, total=None)
        yield
