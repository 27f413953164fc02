"""`turntrace usage`."""

import csv
import re
import sys
from collections.abc import Iterable
from typing import Any

import click

from turntrace.cli.grouping import Group, grouped
from turntrace.cli.output import note, print_json_list, with_progress
from turntrace.cli.stored import current_settings, damage, say_what_is_missing
from turntrace.render.columns import Column, table
from turntrace.render.empty_store import why_empty
from turntrace.render.text import counted, duration, money, new_console
from turntrace.render.totals import cost_cell, tokens_cell
from turntrace.store.reader import Store
from turntrace.util.printable import safe

_MOST_ROWS = 30
# In many countries a spreadsheet also starts a cell after a semicolon.
_FORMULA_START = re.compile(r'(?:^|(?<=;))(?=[\s"]*[-=+@＝＋－＠])')


def report(by: str, since: int | None, whole: bool, as_json: bool, as_csv: bool) -> None:
    settings = current_settings()
    store = Store(settings.directory, since or 0)
    batches = (rows for _, rows in store.rows(with_progress(store.segments, "Reading")))
    groups = grouped(batches, by, since or 0)
    if not groups and store.damaged:
        raise click.ClickException(f"no call can be read: {damage(store)}")
    keys = sorted(groups, key=lambda key: key or "")
    if by != "day":
        keys.sort(key=lambda key: -len(groups[key].durations))
        keys.sort(key=lambda key: -groups[key].totals.known_cost)

    if as_json:
        print_json_list({"key": key, by: key, **groups[key].figures()} for key in keys)
    elif as_csv:
        _print_csv(by, ((key, groups[key]) for key in keys))
    elif groups:
        shown = keys if whole else keys[-_MOST_ROWS:] if by == "day" else keys[:_MOST_ROWS]
        _draw(by, shown, groups)
    if groups:
        say_what_is_missing(store, settings)
    elif Store(settings.directory).segments:
        note(f"no {'tool' if by == 'tool' else 'model'} calls are stored{' for that time' if since else ''}")
    else:
        note(why_empty(settings))


def _print_csv(by: str, rows: Iterable[tuple[str | None, Group]]) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow([by, *Group().figures()])
    for key, group in rows:
        # The quote mark keeps a spreadsheet from running a name as a formula.
        writer.writerow([_FORMULA_START.sub("'", safe(key or "")), *group.figures().values()])


def _draw(by: str, keys: list[str | None], groups: dict[str | None, Group]) -> None:
    rows = [("(none)" if key is None else key, groups[key].figures()) for key in keys]
    costs = [figures["cost"] for _, figures in rows]
    times = [figures["duration_p95"] for _, figures in rows]
    everything = Group()
    for group in groups.values():
        everything.absorb(group)
    if len(groups) > 1:
        rows.append(("total", everything.figures()))

    console, name = new_console(), Column(by, left=True, shrinks=True)
    spending = [
        name,
        *map(Column, ("calls", "in", "out")),
        Column("cached", spare=1),
        Column("saved", spare=2),
    ]
    speed = [
        name,
        *map(Column, ("errors", "p50", "p95")),
        *(Column(f"first p{p}", spare=1) for p in (50, 95)),
    ]
    for columns, cells, bars in (([*spending, Column("cost")], _spending, costs), (speed, _speed, times)):
        drawn = table(console, columns, [[key, *cells(figures)] for key, figures in rows], bars)
        console.print(drawn, soft_wrap=True, end="\n\n" if cells is _spending else "\n")

    totals, notes = everything.totals, []
    if hidden := len(groups) - len(keys):
        notes.append(f"The total includes {counted(hidden, 'more row')}, which --all draws.")
    if unpriced := totals.calls - totals.with_cost:
        notes.append(
            f"{counted(unpriced, 'call')} of unknown cost (? or +) left out; TURNTRACE_PRICES adds prices."
        )
    if totals.partial_cost:
        notes.append(
            f"{counted(totals.partial_cost, 'call')} priced in part (+): stopped early, or unpriced fees."
        )
    if round(totals.cache_saving, 10) < 0:
        notes.append("The cache lost money: its writes cost more than its reads saved.")
    if unreported := totals.calls - totals.with_usage:
        notes.append(f"{counted(unreported, 'call')} reported no usage.")
    if notes:
        console.print("\n" + "\n".join(notes), style="dim")


def _spending(figures: dict[str, Any]) -> list[str]:
    return [
        f"{figures['calls']:,}",
        tokens_cell(figures, "input_tokens"),
        tokens_cell(figures, "output_tokens"),
        _percent(figures["cache_hit_rate"]),
        money(figures["cache_saving"]) if figures["cache_saving"] else "-",
        cost_cell(figures),
    ]


def _speed(figures: dict[str, Any]) -> list[str]:
    times = (figures[f"{name}_p{percent}"] for name in ("duration", "first_token") for percent in (50, 95))
    return [_percent(figures["error_rate"]), *map(duration, times)]


def _percent(share: float | None) -> str:
    return "-" if share is None else "<1%" if 0 < share < 0.005 else f"{share:.0%}"
