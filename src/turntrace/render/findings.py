"""Findings and changes between calls, in words."""

from msgspec.structs import replace

from turntrace.model.findings import QUIET_CAUSES, Finding
from turntrace.render.text import counted, money
from turntrace.store.changes import Change
from turntrace.store.survey import Problem

# For each code, or each cause of a cache miss: what happened, and what to do about it.
_WORDS = {
    "loop": (
        "{tool} is called again and again with the same result",
        "Tell the model that it is repeating itself, or limit its turns.",
    ),
    "failing_tool": (
        "{tool} failed three times in a row",
        "Fix the tool, or make its error tell the model what to do instead.",
    ),
    "truncated": ("the answer hit the token limit", "Raise the limit on output, or ask for less at once."),
    "refused": (
        "a filter or refusal stopped the answer",
        "Check the prompt, and handle a refusal in the app.",
    ),
    "large_result": (
        "a result of {tool} makes up most of the input",
        "Cut, page or sum up the result: every later call pays for it again.",
    ),
    "tools_changed": ("the tools changed", "Send the same tools, in the same order, with every call."),
    "system_changed": (
        "the system prompt changed",
        "Keep it fixed, and put what varies in the newest message.",
    ),
    "messages_changed": ("an earlier message changed", "Only append to the history."),
    "model_changed": ("the model changed", "Each model has its own cache, so keep to one in a conversation."),
    "settings_changed": (
        "a request setting changed",
        "Keep tool choice and thinking the same between calls.",
    ),
    "compacted": ("the history was compacted", "Compact less often, and more at a time."),
    "expired": ("the cache had expired", "If such pauses are usual, ask for a longer cache lifetime."),
    "not_enabled": ("caching was never asked for", "Mark the end of the prompt's fixed part for caching."),
    "unexplained": ("nothing in the request explains it", "Providers do not promise a hit."),
}


def title(code: str) -> str:
    return code.replace("_", " ")


def what_happened(finding: Finding) -> str:
    where = f" at {finding.at}" if finding.at else ""
    how = f" ({finding.change})" if finding.change not in (None, "edited") else ""
    return _words(finding)[0].format(tool=finding.tool or "a tool") + where + how


def what_to_do(finding: Finding) -> str:
    return _words(finding)[1]


def what_keeps_happening(problem: Problem) -> str:
    others = f" and {counted(len(problem.places) - 1, 'other place')}" * (len(problem.places) > 1)
    return what_happened(replace(problem.latest.finding, at=problem.place)) + others


def problem_cost(problem: Problem) -> str:
    return money(problem.cost) + "+" * (problem.priced > 0 and problem.is_lower_bound)


def finding_phrases(finding: Finding) -> list[tuple[str, str]]:
    """Say what happened and what it lost, in short phrases with their styles."""
    phrases = [f"{title(finding.code)}: {what_happened(finding)}"]
    if finding.missed_tokens:
        phrases.append(f"{finding.missed_tokens:,} tokens not read")
    if finding.cost is not None:
        phrases.append(f"{money(finding.cost)} lost")
    return [(each, "" if finding.cause in QUIET_CAUSES else "yellow") for each in phrases]


def change_phrases(change: Change) -> list[str]:
    parts = {
        "model": change.model_changed,
        "tools": change.tools_changed,
        "system prompt": change.system_changed,
    }
    counts = {"edited": change.edited, "no longer sent": change.removed, "added": change.added}
    return [
        *(f"{part} changed" for part, changed in parts.items() if changed),
        *(f"{counted(count, 'message')} {how}" for how, count in counts.items() if count),
        *([] if change.added_tokens is None else [f"{change.added_tokens:+,} input tokens"]),
    ]


def _words(finding: Finding) -> tuple[str, str]:
    return _WORDS.get(finding.cause or finding.code, _WORDS["unexplained"])
