"""One span in full: its findings, what changed since the call before, its attributes and its content."""

from collections.abc import Iterator

from rich.console import Console
from rich.text import Text

from turntrace.model import keys
from turntrace.render.diff import diff_lines
from turntrace.render.findings import change_phrases, finding_phrases, what_to_do
from turntrace.render.text import duration, flowed, glyphs, moment
from turntrace.render.totals import buckets, cost_cell
from turntrace.render.trace import message_lines
from turntrace.store.changes import Change, tools_of
from turntrace.store.conversation import Said, said_by, said_to
from turntrace.store.totals import Totals
from turntrace.store.trace import StoredSpan
from turntrace.util.printable import safe

# These have sections of their own.
_CONTENT = {
    keys.TOOL_DEFINITIONS,
    *(
        keys.SYSTEM_INSTRUCTIONS,
        keys.INPUT_MESSAGES,
        keys.OUTPUT_MESSAGES,
        keys.TOOL_ARGUMENTS,
        keys.TOOL_RESULT,
    ),
    *("input.value", "output.value"),
}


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
    ids = [f"span {span.span_id:016x}", f"trace {span.source.trace_id:032x}", moment(span.start_ns)]
    facts = [
        ": ".join(dict.fromkeys((span.outcome, *span.failure))),
        duration((span.end_ns - span.start_ns) / 1e9),
    ]
    if span.kind == "call":
        totals = Totals.of([span])
        facts = [f"turn {span.turn}", *facts, cost_cell(totals), *buckets(totals)]
    width, marks = console.width, glyphs(console)
    yield from flowed([(safe(span.name), "bold"), *((safe(each), "") for each in facts)], width, marks)
    yield from flowed([(each, "dim") for each in ids], width, marks)
    for finding in span.own_findings:
        yield Text()
        yield from flowed(finding_phrases(finding), width, marks)
        yield from Text(f"Advice: {what_to_do(finding)}", "cyan").wrap(console, width)


def _change(console: Console, span: StoredSpan, change: Change) -> Iterator[Text]:
    earlier = change.earlier
    trace = f" of trace {earlier.source.trace_id:032x}"[:18] * (
        earlier.source.trace_id != span.source.trace_id
    )
    phrases = [(each, "") for each in change_phrases(change) or ["no change was seen"]]
    yield from flowed(
        [(f"since turn {earlier.turn}{trace}", "bold"), *phrases], console.width, glyphs(console)
    )
    yield from diff_lines(console, change.diff, console.width, whole=True)


def _tool_definitions(console: Console, span: StoredSpan) -> Iterator[Text]:
    if keys.TOOL_DEFINITIONS in span.source.attributes:
        for line in tools_of(span, keys.TOOL_DEFINITIONS).text.splitlines():
            yield from Text(safe(line)).wrap(console, console.width)


def _attributes(console: Console, span: StoredSpan) -> Iterator[Text]:
    facts = sorted((key, value) for key, value in span.source.attributes.items() if key not in _CONTENT)
    facts += [(f"event {each.name}", str(each.attributes)) for each in span.source.events]
    margin = min(console.width // 2, max((len(key) for key, _ in facts), default=0) + 2)
    for key, value in facts:
        label = safe(key)
        text = (
            ", ".join(map(str, value))
            if isinstance(value, list)
            else f"{value:.6g}"
            if isinstance(value, float)
            else value
        )
        if len(label) >= margin:
            yield Text(label, "dim")
            label = ""
        for line in Text(safe(str(text))).wrap(console, console.width - margin):
            yield Text.assemble((f"{label:{margin}}", "dim"), line)
            label = ""
