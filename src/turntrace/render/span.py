"""One span in full: its findings, what changed since the call before, its attributes and its content."""

from collections.abc import Iterator

from rich.console import Console
from rich.text import Text

from turntrace.model import keys
from turntrace.render.diff import diff_lines
from turntrace.render.findings import change_phrases, finding_phrases, what_to_do
from turntrace.render.text import duration, flowed, glyphs, labelled, moment
from turntrace.render.totals import buckets, cost_cell
from turntrace.render.trace import message_lines
from turntrace.store.changes import Change, tools_of
from turntrace.store.conversation import Said, said_by, said_to
from turntrace.store.trace import CONTENT_KEYS, StoredSpan
from turntrace.util.printable import safe

_IN_SECTIONS = CONTENT_KEYS | {keys.TOOL_DEFINITIONS}


def draw_span(console: Console, span: StoredSpan, change: Change | None) -> None:
    error = [Said("error", span.error_text)] if span.error_text else []
    sections = {
        "attributes": _attributes(console, span),
        "input": message_lines(console, said_to(span), whole=True),
        "output": message_lines(console, said_by(span) + error, whole=True),
        "tools": _tool_definitions(console, span),
    }
    lines = list(_summary(console, span))
    if change:
        lines += [Text(), *_change(console, span, change)]
    for heading, section in sections.items():
        if body := list(section):
            lines += [Text(), Text(heading, "bold"), *body]
    console.print(Text("\n").join(lines), soft_wrap=True)


def _summary(console: Console, span: StoredSpan) -> Iterator[Text]:
    ids = [f"span {span.id}", f"trace {span.source.trace_id:032x}", moment(span.start_ns)]
    facts = [": ".join(dict.fromkeys((span.outcome, *span.failure))), duration(span.timed_seconds)]
    if span.kind == "call":
        facts = [f"turn {span.turn}", *facts, cost_cell(span.totals), *buckets(span.totals)]
    width, marks = console.width, glyphs(console)
    yield from flowed([(span.name, "bold"), *facts], width, marks)
    yield from flowed([(each, "dim") for each in ids], width, marks)
    for finding in span.own_findings:
        yield Text()
        yield from flowed(finding_phrases(finding), width, marks)
        yield from Text(f"Advice: {what_to_do(finding)}", "cyan").wrap(console, width)


def _change(console: Console, span: StoredSpan, change: Change) -> Iterator[Text]:
    since, trace_id = f"since turn {change.earlier.turn}", change.earlier.source.trace_id
    if trace_id != span.source.trace_id:
        since += f" of trace {trace_id:032x}"[:18]
    phrases = change_phrases(change) or ["no change was seen"]
    yield from flowed([(since, "bold"), *phrases], console.width, glyphs(console))
    yield from diff_lines(console, change.diff, console.width, whole=True)


def _tool_definitions(console: Console, span: StoredSpan) -> Iterator[Text]:
    if keys.TOOL_DEFINITIONS in span.source.attributes:
        for line in tools_of(span, keys.TOOL_DEFINITIONS).text.splitlines():
            yield from Text(safe(line)).wrap(console, console.width)


def _attributes(console: Console, span: StoredSpan) -> Iterator[Text]:
    facts = sorted((key, value) for key, value in span.source.attributes.items() if key not in _IN_SECTIONS)
    facts += [(f"event {each.name}", str(each.attributes)) for each in span.source.events]
    margin = min(console.width // 2, max((len(key) for key, _ in facts), default=0) + 2)
    for key, value in facts:
        label = safe(key)
        if len(label) >= margin:
            yield Text(label, "dim")
            label = ""
        yield from labelled(label, Text(safe(_shown(value))).wrap(console, console.width - margin), margin)


def _shown(value: object) -> object:
    if isinstance(value, list):
        return ", ".join(map(str, value))
    return f"{value:.6g}" if isinstance(value, float) else value
