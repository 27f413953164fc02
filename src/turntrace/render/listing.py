"""Traces one to a line."""

from rich.console import Console
from rich.text import Text

from turntrace.render.columns import Column, table
from turntrace.render.findings import title
from turntrace.render.text import duration, moment
from turntrace.render.totals import cost_cell, tokens_cell
from turntrace.store.totals import TraceSummary
from turntrace.util.printable import safe

MAX_AWAITED_CHARS = 24


def listing(console: Console, summaries: list[TraceSummary], whole_ids: bool = False) -> Text:
    columns = [
        Column("trace", left=True),
        Column("started", left=True, spare=4),
        Column("name", left=True, shrinks=True),
        Column("session", left=True, shrinks=True, spare=6),
        Column("time", spare=1),
        Column("calls", spare=2),
        Column("tools", spare=5),
        Column("tokens", spare=3),
        Column("cost"),
        Column("outcome", left=True),
    ]
    rows = [_cells(each, 64 if whole_ids else 8) for each in summaries]
    if any(each.findings for each in summaries):
        columns.append(Column("findings", left=True, shrinks=True))
        for row, each in zip(rows, summaries, strict=True):
            row.append(Text(safe(", ".join(map(title, each.findings))), "yellow"))
    return table(console, columns, rows)


def running_line(trace: TraceSummary) -> Text:
    said = f" {trace.root.subject or '-'} has been running for {duration(trace.seconds)}"
    if (awaited := trace.waiting_for) is not None:
        said += f", and is waiting for {awaited.subject or 'a model'}"
    return Text.assemble((safe(trace.id[:8]), "cyan"), safe(said))


def _cells(trace: TraceSummary, id_length: int) -> list[str | Text]:
    totals = trace.totals
    outcome = Text(safe(trace.outcome), {"ok": "green", "error": "red"}.get(trace.outcome, "yellow"))
    if trace.waiting_for is not None:
        outcome.append(f": {safe(trace.waiting_for.subject or 'a model')[:MAX_AWAITED_CHARS]}")
    if totals.errors and trace.outcome != "error":
        outcome.append(f" {totals.errors} err", "red")
    return [
        Text(safe(trace.id[:id_length]), "cyan"),
        moment(trace.start_ns, "%m-%d %H:%M"),
        trace.root.subject or "-",
        trace.root.session or "-",
        duration(trace.seconds),
        str(totals.calls),
        str(totals.tools),
        tokens_cell(totals, totals.input + totals.output, totals.with_usage),
        cost_cell(totals),
        outcome,
    ]
