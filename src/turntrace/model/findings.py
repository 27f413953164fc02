"""What went wrong in a trace, as its spans' attributes tell it."""

from typing import Any, Literal

from msgspec import Struct

from turntrace.model import keys
from turntrace.model.finished import FinishedSpan

Code = Literal["cache_miss", "loop", "failing_tool", "truncated", "refused", "large_result"]
Cause = Literal[
    "tools_changed",
    "system_changed",
    "messages_changed",
    "model_changed",
    "settings_changed",
    "compacted",
    "expired",
    "not_enabled",
    "unexplained",
]
Change = Literal["edited", "added", "removed", "reordered"]

MIN_MISSED_TOKENS = 2000
LOOP_REPEATS = 4
FAILURES_IN_A_ROW = 3
# The app did nothing to cause these, so they raise no warning.
QUIET_CAUSES = ("expired", "unexplained")
_CODES_BY_TYPE = {
    "generation": ("cache_miss", "truncated", "refused", "large_result"),
    "tool": ("loop", "failing_tool"),
}


class Finding(Struct, kw_only=True, omit_defaults=True, repr_omit_defaults=True):
    code: Code
    trace_id: int = 0
    span_id: int = 0
    tool: str | None = None  # The one that loops, fails or gave the large result.
    # Of a cache miss.
    cause: Cause | None = None
    at: str | None = None
    change: Change | None = None
    missed_tokens: int | None = None
    cost: float | None = None  # USD, above what a hit would have cost.


def findings_on(span: FinishedSpan) -> list[Finding]:
    """Return the findings that arose on `span`, without those that a root only lists."""
    attributes: dict[str, Any] = span.attributes
    own = _CODES_BY_TYPE.get(attributes.get(keys.OBSERVATION_TYPE, ""), ())
    found = []
    for code in (code for code in attributes.get(keys.FINDINGS, ()) if code in own):
        finding = Finding(code=code, trace_id=span.trace_id, span_id=span.span_id)
        if code == "cache_miss":
            finding.cause, finding.at = attributes.get(keys.CACHE_MISS), attributes.get(keys.CACHE_MISS_AT)
            finding.change = attributes.get(keys.CACHE_MISS_CHANGE)
            finding.missed_tokens = attributes.get(keys.CACHE_MISSED_TOKENS)
            finding.cost = attributes.get(keys.CACHE_MISS_COST)
        else:
            finding.tool = attributes.get(keys.ADDED_BY if code == "large_result" else keys.TOOL_NAME)
        found.append(finding)
    return found
