"""What went wrong, in the page's words: badges, a span's problems and a trace's findings."""

from typing import Any

from turntrace.render.text import counted
from turntrace.store.trace import StoredSpan, StoredTrace

_TONES = {"ok": None, "unknown": None, "error": "error", "running": "running"}


def tone(outcome: str) -> str | None:
    return _TONES.get(outcome, "warning")


def badge(text: str, tone: str | None) -> dict[str, str]:
    return {"text": text, "tone": tone or "plain"}


def trace_badges(outcome: str, errors: int, codes: list[str]) -> list[dict[str, str]]:
    badges = [badge(outcome, tone(outcome))] if tone(outcome) else []
    if errors and outcome != "error":
        badges.append(badge(counted(errors, "error"), "error"))
    return badges + [badge(code.replace("_", " "), "warning") for code in codes]


def span_badges(span: StoredSpan) -> list[dict[str, str]]:
    return trace_badges(span.outcome, 0, [])


def span_problems(span: StoredSpan) -> list[dict[str, Any]]:
    problems: list[dict[str, Any]] = []
    if tone(span.outcome):
        title = ": ".join(dict.fromkeys((span.outcome.capitalize(), *span.failure)))
        problems.append({"title": title, "text": span.error_text, "tone": tone(span.outcome)})
    return problems + [{"title": f"The answer was {stop}", "tone": "warning"} for stop in span.stops]


def cache_miss(span: StoredSpan) -> str | None:
    return None


def trace_findings(trace: StoredTrace) -> list[dict[str, Any]]:
    return []
