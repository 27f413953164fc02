"""A trace as bars on a time axis, with each call's tokens and cost."""

from collections import Counter
from collections.abc import Iterator

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from turntrace.model import keys
from turntrace.render.finish_reasons import abnormal_stops
from turntrace.render.text import counted, duration, fitted, flowed, glyphs, moment
from turntrace.render.totals import buckets, cost_cell, headline
from turntrace.store.totals import Totals
from turntrace.store.tree import Node
from turntrace.util.printable import safe

_COLOURS = {"run": "magenta", "call": "cyan", "tool": "green", "step": "blue"}
_OUTCOME_COLOURS = {"error": "red", "cancelled": "yellow", "paused": "yellow", "incomplete": "yellow"}
_TIME, _COST = 7, 10
_WIDEST = 160


class Waterfall:
    def __init__(self, nodes: list[Node], console: Console) -> None:
        self._nodes, self._marks = nodes, glyphs(console)
        self._width = max(40, min(console.width, _WIDEST))
        self._start = min(node.row.start_ns for node in nodes)
        self._length = max(1, max(node.row.end_ns for node in nodes) - self._start)
        room = self._width - _TIME - _COST - 1
        longest = max(2 * len(node.followed) + cell_len(safe(node.span.name)) for node in nodes)
        self._names = min(max(longest, 12), room * 3 // 5)
        self._bars = room - self._names

    def lines(self, most_spans: int | None = None) -> Iterator[Text]:
        """Past `most_spans`, the middle of the trace is left out. The totals still count it."""
        nodes = self._nodes
        yield from self._heading()
        yield self._axis()
        hidden = range(0)
        if most_spans is not None and len(nodes) > most_spans + 1:
            hidden = range(most_spans // 2, len(nodes) - most_spans // 2)
        for position, node in enumerate(nodes):
            if position not in hidden:
                yield self._span(node)
                yield from self._details(node)
            elif position == hidden.start:
                trace_id = f"{node.span.trace_id:032x}"[:8]
                more = f"{counted(len(hidden), 'more span')}; `turntrace show {trace_id} --all` draws them"
                yield Text(f"{self._marks.more} {more}", "dim")
        yield from self._totals()

    def _heading(self) -> Iterator[Text]:
        first = self._nodes[0].span
        parts = [(f"trace {first.trace_id:032x}", "bold"), (moment(self._start), "dim")]
        for label, key in (("session", keys.SESSION_ID), ("user", keys.USER_ID)):
            if key in first.attributes:
                parts.append((f"{label} {safe(first.attributes[key])}", "dim"))
        return self._flowed("", parts)

    def _axis(self) -> Text:
        whole, rule = duration(self._length / 1e9), self._marks.rule
        middle = f" {duration(self._length / 2e9)} " if self._bars >= 22 else ""
        scale = middle.center(self._bars, rule)
        scale = f"0 {scale[2 : -len(whole) - 1]} {whole}"
        return Text(f"{'':{self._names}} {scale}{'time':>{_TIME}}{'cost':>{_COST}}", "dim")

    def _span(self, node: Node) -> Text:
        row, marks = node.row, self._marks
        colour = _OUTCOME_COLOURS.get(row.outcome, _COLOURS[row.kind])
        elbow = "" if not node.followed else marks.branch if node.followed[-1] else marks.last
        name = Text.assemble((self._stems(node.followed[:-1]) + elbow, "dim"))
        operation, _, subject = safe(node.span.name).partition(" ")
        if row.kind == "step" or not subject:
            name.append(safe(node.span.name))
        else:
            # Where room is short, the name matters more than the operation, which the colour also tells.
            if name.cell_len + cell_len(f"{operation} {subject}") <= self._names:
                name.append(f"{operation} ", "dim")
            name.append(subject, "bold" if row.kind == "run" else "")
        line = fitted(name, self._names, marks).append(" ")

        left = min(self._cell(row.start_ns), self._bars - 1)
        size = max(1, self._cell(row.end_ns) - left)
        waited = 0
        if row.first_token is not None:
            waited = min(size - 1, max(1, self._cell(row.start_ns + row.first_token * 1e9) - left))
        line.append(" " * left).append(marks.waiting * waited + marks.solid * (size - waited), colour)
        line.append(f"{'':{self._bars - left - size}}{duration((row.end_ns - row.start_ns) / 1e9):>{_TIME}}")
        if row.kind == "call":
            line.append(f"{cost_cell(Totals.of([row]).figures()):>{_COST}}")
        return line

    def _details(self, node: Node) -> Iterator[Text]:
        span, row = node.span, node.row
        parts: list[tuple[str, str]] = []
        if row.outcome != "ok":
            kind, status = span.attributes.get(keys.ERROR_TYPE), span.attributes.get(keys.STATUS_CODE)
            facts = (kind, status and f"HTTP {status}", span.attributes.get(keys.TERMINATED_BY))
            said = ": ".join(dict.fromkeys(safe(fact) for fact in (row.outcome, *facts) if fact))
            parts.append((said, _OUTCOME_COLOURS.get(row.outcome, "")))
        parts += [(f"answer {stop}", "yellow") for stop in abnormal_stops(span)]
        notes = []
        if row.kind == "call":
            if purpose := span.attributes.get(keys.PURPOSE):
                notes.append(safe(purpose))
            if row.first_token is not None:
                notes.append(f"first token {duration(row.first_token)}")
            notes += buckets(Totals.of([row]))
            if row.stopped_early:
                notes.append("counted only up to where it stopped")
            if isinstance(excluded := span.attributes.get(keys.COST_EXCLUDES), list):
                notes.append(f"cost leaves out {safe(', '.join(excluded))}")
        for name, count in Counter(event.name for event in span.events).items():
            notes.append(safe(name) + (f" x{count}" if count > 1 else ""))
        parts += [(note, "dim") for note in notes]
        return self._flowed(self._stems((*node.followed, node.has_children)), parts)

    def _totals(self) -> Iterator[Text]:
        rows = [node.row for node in self._nodes]
        totals = Totals.of(rows)
        tools, errors = sum(row.kind == "tool" for row in rows), sum(row.outcome == "error" for row in rows)
        parts = headline(totals, tools, errors)
        stops = Counter(stop for node in self._nodes for stop in abnormal_stops(node.span))
        parts += [(f"{counted(count, 'answer')} {stop}", "yellow") for stop, count in stops.items()]
        yield Text(self._marks.rule * self._width, "dim")
        yield from self._flowed("", parts)
        if totals.with_usage:
            first, *rest = buckets(totals)
            yield from self._flowed("", [(each, "") for each in (f"tokens: {first}", *rest)])

    def _flowed(self, indent: str, parts: list[tuple[str, str]]) -> Iterator[Text]:
        return flowed(parts, self._width, self._marks, indent)

    def _stems(self, followed: tuple[bool, ...]) -> str:
        return "".join(self._marks.stem if each else "  " for each in followed)

    def _cell(self, time_ns: float) -> int:
        return max(0, min(self._bars, round((time_ns - self._start) / self._length * self._bars)))
