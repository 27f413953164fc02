"""Sums as they are shown. A plus marks one that is known to leave something out."""

from collections.abc import Mapping
from typing import Any

from turntrace.render.text import compact, counted, money
from turntrace.store.totals import Totals


def cost_cell(figures: Mapping[str, Any]) -> str:
    if figures["cost"] is None:
        return "?" if figures["unknown_cost_calls"] else "-"
    is_short = figures["unknown_cost_calls"] or figures["partial_cost_calls"]
    return money(figures["cost"]) + ("+" if is_short else "")


def tokens_cell(figures: Mapping[str, Any], *names: str) -> str:
    """Add up the counts with these names."""
    counts = [figures[name] for name in names if figures[name] is not None]
    return compact(sum(counts)) + ("+" if figures["partial_usage_calls"] else "") if counts else "-"


def buckets(totals: Totals) -> list[str]:
    """Put the tokens into words, each counted once."""
    if not totals.with_usage:
        return ["no usage reported"]
    fresh = max(0, totals.input - totals.cache_read - totals.cache_write)
    lacking_input = totals.with_usage - totals.with_input
    parts = [f"{fresh:,}{'+' if lacking_input else ''} in" if totals.with_input else "? in"]
    if totals.cache_read:
        parts.append(f"{totals.cache_read:,} cached")
    if totals.cache_write:
        parts.append(f"{totals.cache_write:,} cache write")
    output = f"{totals.output:,}{'+' if totals.partial_usage > lacking_input else ''}"
    thinking = f" ({totals.reasoning:,} thinking)" if totals.reasoning else ""
    return [*parts, f"{output if totals.with_output else '?'} out{thinking}"]


def headline(totals: Totals, tools: int, errors: int) -> list[tuple[str, str]]:
    """Sum up some work in short phrases, each with its style."""
    parts = [(counted(totals.calls, "model call"), "bold")]
    if tools:
        parts.append((counted(tools, "tool call"), "bold"))
    if errors:
        parts.append((counted(errors, "error"), "bold red"))
    if totals.with_cost:
        parts.append((cost_cell(totals.figures()), "bold"))
    if unpriced := totals.calls - totals.with_cost:
        parts.append((f"{counted(unpriced, 'call')} of unknown cost", "yellow"))
    if totals.partial_cost:
        parts.append((f"{counted(totals.partial_cost, 'call')} priced in part", "yellow"))
    if saving := round(totals.cache_saving, 10):
        parts.append((f"cache {'saved' if saving > 0 else 'lost'} {money(abs(saving))}", ""))
    return parts
