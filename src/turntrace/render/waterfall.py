"""A trace as bars on a time axis, with each call's tokens and cost."""

from collections import Counter
from collections.abc import Iterable, Iterator

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from turntrace.render.findings import finding_phrases
from turntrace.render.text import Phrase, counted, duration, fitted, flowed, glyphs, moment
from turntrace.render.totals import buckets, cost_cell, headline
from turntrace.store.trace import StoredSpan, StoredTrace
from turntrace.util.printable import safe

_COLOURS = {"run": "magenta", "call": "cyan", "tool": "green", "step": "blue"}
_OUTCOME_COLOURS = {
    "unknown": "dim",
    "running": "blue",
    "error": "red",
    "cancelled": "yellow",
    "paused": "yellow",
    "incomplete": "yellow",
}
_TIME, _COST = 7, 10  # The widths of these columns.
MAX_WIDTH_CELLS, MAX_INDENT_LEVELS = 160, 8


class Waterfall:
    def __init__(self, trace: StoredTrace, console: Console, with_ids: bool = False) -> None:
        self._with_ids = with_ids
        self._trace, self._marks = trace, glyphs(console)
        # For each span and its nearest ancestors, outermost first: whether a sibling follows it.
        self._followed: dict[int, tuple[bool, ...]] = {}
        for span in trace.spans:
            above = self._followed.setdefault(span.span_id, ())[1 - MAX_INDENT_LEVELS :]
            self._followed |= {
                each.span_id: (*above, each is not span.children[-1]) for each in span.children
            }
        self._width = max(40, min(console.width, MAX_WIDTH_CELLS))
        self._start = min(span.start_ns for span in trace.spans)
        self._length = max(1, max(span.end_ns for span in trace.spans) - self._start)
        room = self._width - _TIME - _COST - 1
        longest = max(
            2 * len(self._followed[span.span_id]) + cell_len(safe(span.name)) for span in trace.spans
        )
        self._names = min(max(longest, 12), room * 3 // 5)
        self._bars = room - self._names

    def lines(self, max_spans: int | None = None) -> Iterator[Text]:
        """Yield the lines. Past `max_spans` the middle is left out, but the totals still count it."""
        spans = self._trace.spans
        yield from self._heading()
        yield self._axis()
        hidden = range(0)
        if max_spans is not None and len(spans) > max_spans + 1:
            hidden = range(max_spans // 2, len(spans) - max_spans // 2)
        for position, span in enumerate(spans):
            if position not in hidden:
                yield self._span(span)
                yield from self._details(span)
            elif position == hidden.start:
                trace_id = self._trace.id[:8]
                more = f"{counted(len(hidden), 'more span')}; `turntrace show {trace_id} --all` draws them"
                yield Text(f"{self._marks.more} {more}", "dim")
        yield from self._totals()

    def _heading(self) -> Iterator[Text]:
        parts = [(f"trace {self._trace.id}", "bold"), (moment(self._start), "dim")]
        for label, value in (("session", self._trace.root.session), ("user", self._trace.root.user)):
            if value is not None:
                parts.append((f"{label} {value}", "dim"))
        return self._flowed("", parts)

    def _axis(self) -> Text:
        whole, rule = duration(self._length / 1e9), self._marks.rule
        middle = f" {duration(self._length / 2e9)} " if self._bars >= 22 else ""
        scale = middle.center(self._bars, rule)
        scale = f"0 {scale[2 : -len(whole) - 1]} {whole}"
        return Text(f"{'':{self._names}} {scale}{'time':>{_TIME}}{'cost':>{_COST}}", "dim")

    def _span(self, span: StoredSpan) -> Text:
        followed, marks = self._followed[span.span_id], self._marks
        colour = _OUTCOME_COLOURS.get(span.outcome, _COLOURS[span.kind])
        elbow = "" if not followed else marks.branch if followed[-1] else marks.last
        name = Text.assemble((self._stems(followed[:-1]) + elbow, "dim"))
        operation, _, subject = safe(span.name).partition(" ")
        if span.kind == "step" or not subject:
            name.append(safe(span.name))
        else:
            # Where room is short, the name matters more than the operation, which the colour also tells.
            if name.cell_len + cell_len(f"{operation} {subject}") <= self._names:
                name.append(f"{operation} ", "dim")
            name.append(subject, "bold" if span.kind == "run" else "")
        line = fitted(name, self._names, marks).append(" ")

        left = min(self._cell(span.start_ns), self._bars - 1)
        size = max(1, self._cell(span.end_ns) - left)
        waited = 0
        if span.first_token is not None:
            waited = min(size - 1, max(1, self._cell(span.start_ns + span.first_token * 1e9) - left))
        line.append(" " * left).append(marks.waiting * waited + marks.solid * (size - waited), colour)
        line.append(f"{'':{self._bars - left - size}}{duration(span.timed_seconds):>{_TIME}}")
        if span.kind == "call":
            line.append(f"{cost_cell(span.totals):>{_COST}}")
        return line

    def _details(self, span: StoredSpan) -> Iterator[Text]:
        parts: list[tuple[str, str]] = []
        if span.outcome == "unknown":
            parts.append(("outcome unknown", "dim"))
        elif span.outcome != "ok":
            said = ": ".join(dict.fromkeys((span.outcome, *span.failure)))
            parts.append((said, _OUTCOME_COLOURS.get(span.outcome, "")))
        parts += [(f"answer {stop}", "yellow") for stop in span.stops]
        notes = [f"span {span.id[:8]}"] if self._with_ids else []
        if span.kind == "call":
            if self._trace.totals.calls > 1:
                notes.append(f"turn {span.turn}")
            if span.purpose:
                notes.append(span.purpose)
            if span.first_token is not None:
                notes.append(f"first token {duration(span.first_token)}")
            if span.outcome != "running":
                notes += buckets(span.totals)
            if span.stopped_early:
                notes.append("counted only up to where it stopped")
            if span.cost_excludes:
                notes.append(f"cost leaves out {', '.join(span.cost_excludes)}")
        for name, count in Counter(event.name for event in span.source.events).items():
            notes.append(name + (f" x{count}" if count > 1 else ""))
        parts += [(note, "dim") for note in notes]
        indent = self._stems((*self._followed[span.span_id], bool(span.children)))
        yield from self._flowed(indent, parts)
        for finding in span.own_findings:
            if not (span.stops and finding.code in ("truncated", "refused")):
                yield from self._flowed(indent, finding_phrases(finding))

    def _totals(self) -> Iterator[Text]:
        totals = self._trace.totals
        parts = headline(totals)
        stops = Counter(stop for span in self._trace.spans for stop in span.stops)
        parts += [(f"{counted(count, 'answer')} {stop}", "yellow") for stop, count in stops.items()]
        yield Text(self._marks.rule * self._width, "dim")
        yield from self._flowed("", parts)
        if totals.with_usage:
            first, *rest = buckets(totals)
            yield from self._flowed("", [f"tokens: {first}", *rest])

    def _flowed(self, indent: str, parts: Iterable[Phrase]) -> Iterator[Text]:
        return flowed(parts, self._width, self._marks, indent)

    def _stems(self, followed: tuple[bool, ...]) -> str:
        return "".join(self._marks.stem if each else "  " for each in followed)

    def _cell(self, time_ns: float) -> int:
        return max(0, min(self._bars, round((time_ns - self._start) / self._length * self._bars)))
