"""Tables that fit the screen by cutting names and dropping spare columns, and never by cutting a figure."""

from collections.abc import Sequence
from typing import NamedTuple

from rich.console import Console
from rich.text import Text

from turntrace.render.text import fitted, glyphs
from turntrace.util.printable import safe

_GAP = "  "
MIN_NAME_CELLS, MIN_BAR_CELLS, MAX_BAR_CELLS = 14, 8, 30


class Column(NamedTuple):
    title: str
    left: bool = False
    shrinks: bool = False
    spare: int = 0  # Where room is short, the highest goes first.


def table(
    console: Console,
    columns: Sequence[Column],
    rows: Sequence[Sequence[str | Text]],
    bars: Sequence[float | None] = (),
) -> Text:
    """Lay out a table. `bars` has a size for each of the first rows, drawn to the scale of the largest."""
    marks = glyphs(console)
    cells = [[Text(column.title, "dim") for column in columns]]
    cells += [[cell if isinstance(cell, Text) else Text(safe(cell)) for cell in row] for row in rows]
    widths = {at: max(row[at].cell_len for row in cells) for at in range(len(columns))}
    room = console.width + len(_GAP) - (MIN_BAR_CELLS + len(_GAP) if bars else 0)

    def excess(shrunk: bool) -> int:
        sizes = (min(w, MIN_NAME_CELLS) if shrunk and columns[at].shrinks else w for at, w in widths.items())
        return sum(size + len(_GAP) for size in sizes) - room

    for at in sorted(widths, key=lambda at: -columns[at].spare):
        if columns[at].spare and excess(shrunk=True) > 0:
            del widths[at]
    for at in reversed(widths):
        if columns[at].shrinks and (over := excess(shrunk=False)) > 0:
            widths[at] = max(min(widths[at], MIN_NAME_CELLS), widths[at] - over)

    longest = min(MAX_BAR_CELLS, MIN_BAR_CELLS - excess(shrunk=False))
    largest = max(filter(None, bars), default=0)
    lines = []
    for number, row in enumerate(cells):
        for at, width in widths.items():
            if not columns[at].left:
                row[at].pad_left(width - row[at].cell_len)
        line = Text(_GAP).join(fitted(row[at], width, marks) for at, width in widths.items())
        if 0 < number <= len(bars) and (size := bars[number - 1]) and size > 0 and longest > 0:
            line.append(_GAP + marks.solid * max(1, round(size / largest * longest)), "cyan")
        line.rstrip()
        lines.append(line)
    return Text("\n").join(lines)
