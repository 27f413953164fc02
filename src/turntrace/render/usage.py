"""Groups of calls as two tables: what they cost, and how fast they were."""

from collections.abc import Sequence

from rich.console import Console

from turntrace.render.columns import Column, table
from turntrace.render.text import counted, duration, money, percent
from turntrace.render.totals import cost_cell, tokens_cell
from turntrace.store.groups import Group, Groups
from turntrace.util.printable import safe

MAX_ROWS = 30
_SPENDING = (*map(Column, ("calls", "in", "out")), Column("cached", spare=1), Column("saved", spare=2))
_SPEED = (*map(Column, ("errors", "p50", "p95")), Column("first p50", spare=1), Column("first p95", spare=1))


def draw_usage(console: Console, by: Sequence[str], groups: Groups, whole: bool) -> None:
    rows = [(["(none)" if name is None else name for name in key], group) for key, group in groups.items()]
    if not whole:
        rows = rows[-MAX_ROWS:] if "day" in by else rows[:MAX_ROWS]
    hidden = len(groups) - len(rows)
    costs = [group.totals.known_cost for _, group in rows]
    times = [group.percentiles()["duration_p95"] for _, group in rows]
    everything = Group()
    for group in groups.values():
        everything.absorb(group)
    if len(groups) > 1:
        rows.append((["total", *[""] * (len(by) - 1)], everything))

    first = [Column(safe(name), left=True, shrinks=True) for name in by]
    spending = [[*key, *_spending(group)] for key, group in rows]
    speed = [[*key, _error_rate(each), *map(duration, each.percentiles().values())] for key, each in rows]
    console.print(
        table(console, [*first, *_SPENDING, Column("cost")], spending, costs), soft_wrap=True, end="\n\n"
    )
    console.print(table(console, [*first, *_SPEED], speed, times), soft_wrap=True)

    totals, notes = everything.totals, []
    if hidden:
        notes.append(f"The total includes {counted(hidden, 'more row')}, which --all draws.")
    if count := totals.unpriced:
        notes.append(
            f"{counted(count, 'call')} of unknown cost (? or +) left out; TURNTRACE_PRICES adds prices."
        )
    if count := totals.partial_cost:
        notes.append(f"{counted(count, 'call')} priced in part (+): stopped early, or unpriced fees.")
    if round(totals.cache_saving, 10) < 0:
        notes.append("The cache lost money: its writes cost more than its reads saved.")
    if unreported := totals.calls - totals.with_usage:
        notes.append(f"{counted(unreported, 'call')} reported no usage.")
    if everything.unknown:
        notes.append(f"{counted(everything.unknown, 'call')} of unknown outcome (? or +) may have failed.")
    if notes:
        console.print("\n" + "\n".join(notes), style="dim")


def _spending(group: Group) -> list[str]:
    totals, saving = group.totals, round(group.totals.cache_saving, 10)
    return [
        f"{len(group.durations):,}",
        tokens_cell(totals, totals.input, totals.with_input),
        tokens_cell(totals, totals.output, totals.with_output),
        percent(totals.cache_hit_rate),
        money(saving) if saving else "-",
        cost_cell(totals),
    ]


def _error_rate(group: Group) -> str:
    if not group.unknown:
        return percent(group.error_rate)
    return f"{percent(group.errors / len(group.durations))}+" if group.errors else "?"
