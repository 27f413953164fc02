"""Changed lines of text, narrowed to the words that differ."""

from collections.abc import Iterator
from itertools import groupby

from rich.console import Console
from rich.text import Text

from turntrace.render.text import fitted, glyphs
from turntrace.store.changes import shared_length
from turntrace.util.printable import safe

MIN_CONTEXT_CHARS = 20
_COLOURS = {"-": "red", "+": "green"}


def diff_lines(console: Console, diff: list[str], width: int, whole: bool = False) -> Iterator[Text]:
    """Yield the lines of a `Change.diff`. What differs is cut at `width`, or wrapped if `whole`."""
    marks = glyphs(console)
    for is_context, group in groupby(diff, lambda line: line[0] == " "):
        lines = [(line[0], safe(line[1:].expandtabs(4))) for line in group]
        old, new = ([text for mark, text in lines if mark == side] for side in "-+")
        others = {"-": iter(new), "+": iter(old)}
        for mark, text in lines:
            if is_context:
                body = Text(marks.more if text == "…" else text[:width], "dim")
            else:
                body = _narrowed(text, next(others[mark], ""), width - 2, marks.more)
                body.style = _COLOURS[mark]
            for part in body.wrap(console, width - 2) if whole and not is_context else [body]:
                line = fitted(Text.assemble((f"{mark} ", _COLOURS.get(mark, "")), part), width, marks)
                line.rstrip()
                yield line


def _narrowed(text: str, other: str, width: int, more: str) -> Text:
    """Return the part of `text` that `other` lacks, in bold, with as much around it as fits."""
    start = shared_length(text, other)
    after = shared_length(text[start:][::-1], other[start:][::-1])
    end = len(text) - after
    spare = width - (max(len(text), len(other)) - start - after) - 2 * len(more)
    before = min(start, max(MIN_CONTEXT_CHARS, spare - min(after, spare // 2)))
    after = min(after, max(MIN_CONTEXT_CHARS, spare - before))
    return Text.assemble(
        more * (before < start) + text[start - before : start],
        (text[start:end], "bold" if other else ""),
        text[end : end + after] + more * (end + after < len(text)),
    )
