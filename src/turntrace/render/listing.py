"""Traces one to a line."""

from datetime import UTC, datetime
from typing import Any

from rich.console import Console
from rich.text import Text

from turntrace.render.columns import Column, table
from turntrace.render.text import duration, moment
from turntrace.render.totals import cost_cell, tokens_cell
from turntrace.store.index import Row
from turntrace.store.totals import Totals
from turntrace.util.printable import safe


def summary(trace_id: str, rows: list[Row]) -> dict[str, Any]:
    ids = {row.span_id for row in rows}
    root = min(rows, key=lambda row: (row.parent_id in ids, not row.is_root, row.start_ns))
    start, totals = min(row.start_ns for row in rows), Totals.of(rows)
    return {
        "trace_id": trace_id,
        "started": datetime.fromtimestamp(start / 1e9, UTC).isoformat(timespec="milliseconds"),
        "name": root.subject,
        "session": root.session,
        "outcome": root.outcome if root.is_root else "open",
        "duration": (max(row.end_ns for row in rows) - start) / 1e9,
        "calls": totals.calls,
        "tool_calls": sum(row.kind == "tool" for row in rows),
        "errors": sum(row.outcome == "error" for row in rows),
        **totals.figures(),
    }


def listing(console: Console, summaries: list[dict[str, Any]], whole_ids: bool = False) -> Text:
    columns = [
        Column("trace", left=True),
        Column("started", left=True, spare=4),
        Column("name", left=True, shrinks=True),
        Column("session", left=True, shrinks=True, spare=6),
        *(
            Column("time", spare=1),
            Column("calls", spare=2),
            Column("tools", spare=5),
            Column("tokens", spare=3),
            Column("cost"),
        ),
        Column("outcome", left=True),
    ]
    return table(console, columns, [_cells(each, 64 if whole_ids else 8) for each in summaries])


def _cells(trace: dict[str, Any], id_length: int) -> list[str | Text]:
    started = int(datetime.fromisoformat(trace["started"]).timestamp()) * 10**9
    outcome = Text(safe(trace["outcome"]), {"ok": "green", "error": "red"}.get(trace["outcome"], "yellow"))
    if trace["errors"] and trace["outcome"] != "error":
        outcome.append(f" {trace['errors']} err", "red")
    return [
        Text(safe(trace["trace_id"][:id_length]), "cyan"),
        moment(started, "%m-%d %H:%M"),
        trace["name"] or "-",
        trace["session"] or "-",
        duration(trace["duration"]),
        str(trace["calls"]),
        str(trace["tool_calls"]),
        tokens_cell(trace, "input_tokens", "output_tokens"),
        cost_cell(trace),
        outcome,
    ]
