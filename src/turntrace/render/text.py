"""Figures and users' text as they are shown. Nothing here is ever read as markup."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import IO, NamedTuple

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from turntrace.util.printable import safe

Phrase = str | tuple[str, str]  # Words, alone or with their style.


class Glyphs(NamedTuple):
    branch: str
    last: str
    stem: str
    solid: str
    waiting: str
    rule: str
    dot: str
    more: str


_UNICODE = Glyphs("├ ", "└ ", "│ ", "█", "░", "─", " · ", "…")
_ASCII = Glyphs("+ ", "` ", "| ", "#", ".", "-", " - ", "~")


def glyphs(console: Console) -> Glyphs:
    return _ASCII if console.options.ascii_only else _UNICODE


def new_console(file: IO[str] | None = None) -> Console:
    return Console(file=file, markup=False, emoji=False, highlight=False)


def fitted(text: Text, width: int, marks: Glyphs) -> Text:
    """Cut or pad `text` to `width` cells."""
    if text.cell_len > width:
        text.truncate(width - 1, overflow="crop")
        text.append(marks.more)
    text.pad_right(width - text.cell_len)
    return text


def flowed(parts: Iterable[Phrase], width: int, marks: Glyphs, indent: str = "") -> Iterator[Text]:
    """Join phrases with dots, on as many lines as they need."""
    line = None
    for part in parts:
        words, style = (part, "") if isinstance(part, str) else part
        words = safe(words)
        if line is not None and line.cell_len + len(marks.dot) + cell_len(words) <= width:
            line.append(marks.dot, "dim").append(words, style)
            continue
        if line is not None:
            yield line
        line = Text.assemble((indent, "dim"), (words[: 2 * width], style))
        if line.cell_len > width:
            fitted(line, width, marks)
    if line is not None:
        yield line


def labelled(label: str, lines: Iterable[Text], margin: int, style: str = "dim") -> Iterator[Text]:
    """Indent the lines by `margin`, with the label beside the first."""
    for line in lines:
        line.rstrip()
        yield Text.assemble((f"{label:{margin - 1}} ", style), line)
        label = ""


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f}ms" if seconds >= 0.0005 or not seconds else "<1ms"
    if seconds < 59.95:
        return f"{seconds:.2f}s" if seconds < 9.995 else f"{seconds:.1f}s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}m{rest:02}s" if minutes < 60 else f"{minutes // 60}h{minutes % 60:02}m"


def money(amount: float | None) -> str:
    """Format US dollars so that a cost that is not zero never looks like zero."""
    if amount is None:
        return "?"
    sign, amount = "-" if amount < 0 else "", abs(amount)
    if 0 < amount < 0.000005:
        return f"{sign}<$.00001"
    return f"{sign}${amount:,.{2 if amount >= 10 or not amount else 4 if amount >= 0.01 else 5}f}"


def compact(number: int) -> str:
    for size, suffix in ((10**9, "B"), (10**6, "M"), (10**3, "k")):
        if number >= size * 9.9995 or (size > 1000 and number >= size * 0.9995):
            return f"{number / size:.{0 if number >= size * 99.95 else 1}f}{suffix}"
    return str(number)


def percent(share: float | None) -> str:
    return "-" if share is None else "<1%" if 0 < share < 0.005 else f"{share:.0%}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def moment(time_ns: int, pattern: str = "%Y-%m-%d %H:%M:%S") -> str:
    """Format a time in the local time zone."""
    try:
        return datetime.fromtimestamp(time_ns // 10**9).strftime(pattern)
    except (OverflowError, OSError, ValueError):
        return "unknown"
