"""What went wrong, as the page shows it: badges, a span's problems and a trace's findings."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from turntrace.model.findings import QUIET_CAUSES, Finding, findings_on
from turntrace.render.findings import title, what_happened, what_to_do
from turntrace.render.text import counted, money
from turntrace.store.totals import TraceSummary
from turntrace.store.trace import StoredSpan, StoredTrace

_TONES = {"ok": None, "unknown": None, "error": "error", "running": "running", "open": "plain"}


def tone(outcome: str) -> str | None:
    return _TONES.get(outcome, "warning")


def trace_badges(summary: TraceSummary) -> list[dict[str, Any]]:
    badges = _outcome_badges(summary.outcome)
    if summary.waiting_for:
        badges.append({"text": f"waiting for {summary.waiting_for.subject or 'a model'}", "tone": "plain"})
    if summary.totals.errors and summary.outcome != "error":
        badges.append({"text": counted(summary.totals.errors, "error"), "tone": "error"})
    return badges


def finding_badges(codes: Iterable[str]) -> list[dict[str, Any]]:
    return [{"text": title(code), "tone": "warning"} for code in codes]


def span_badges(span: StoredSpan) -> list[dict[str, Any]]:
    badges = _outcome_badges("killed" if "killed" in span.failure else span.outcome)
    return badges + [{"text": title(each.code), "tone": _tone_of(each)} for each in _findings(span)]


def span_problems(span: StoredSpan) -> list[dict[str, Any]]:
    problems: list[dict[str, Any]] = []
    if tone(span.outcome):
        said = ": ".join(dict.fromkeys((span.outcome.capitalize(), *span.failure)))
        problems.append({"title": said, "text": span.error_text, "tone": tone(span.outcome)})
    findings = _findings(span)
    for finding in findings:
        lost = (
            f" {finding.missed_tokens:,} tokens were not read from the cache" if finding.missed_tokens else ""
        )
        lost += lost and ("." if finding.cost is None else f", which cost {money(finding.cost)} more.")
        text = f"{_sentence(finding)}.{lost}"
        problems.append(_shown(finding) | {"text": text, "advice": what_to_do(finding)})
    if not any(finding.code in ("truncated", "refused") for finding in findings):
        problems += [{"title": f"The answer was {stop}", "tone": "warning"} for stop in span.stops]
    return problems


def cache_miss(span: StoredSpan) -> str | None:
    misses = (finding for finding in _findings(span) if finding.code == "cache_miss")
    return next((f"Cache miss: {what_happened(finding)}" for finding in misses), None)


def trace_findings(trace: StoredTrace) -> list[dict[str, Any]]:
    """Return the findings merged by cause, the dearest first, each with the span where it first arose."""
    merged: dict[str, list[Finding]] = defaultdict(list)
    for span in trace.spans:
        for finding in _findings(span):
            merged[_sentence(finding)].append(finding)
    shown = []
    for text, same in sorted(merged.items(), key=lambda item: -sum(each.cost or 0 for each in item[1])):
        costs = [each.cost for each in same if each.cost is not None]
        figures = [f"{len(same):,} times"] if same[1:] else []
        figures += [money(sum(costs)) + "+" * (len(costs) < len(same))] if costs else []
        span_id = f"{same[0].span_id:016x}"
        shown.append(_shown(same[0]) | {"text": text, "cost": " · ".join(figures), "span": span_id})
    return shown


def _outcome_badges(outcome: str) -> list[dict[str, Any]]:
    return [{"text": outcome, "tone": tone(outcome)}] if tone(outcome) else []


def _findings(span: StoredSpan) -> list[Finding]:
    return findings_on(span.source) if span.findings else []


def _shown(finding: Finding) -> dict[str, Any]:
    return {"title": title(finding.code).capitalize(), "tone": _tone_of(finding)}


def _sentence(finding: Finding) -> str:
    text = what_happened(finding)
    return text if finding.tool and text.startswith(finding.tool) else text[0].upper() + text[1:]


def _tone_of(finding: Finding) -> str:
    return "plain" if finding.cause in QUIET_CAUSES else "warning"
