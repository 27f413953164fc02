"""Tells from a call's finish reasons that its answer is not whole."""

import re

from turntrace.model import keys
from turntrace.model.finished import FinishedSpan

# Providers name these in many ways: `length`, `MAX_TOKENS`, `content_filter`, `IMAGE_SAFETY`…
_STOPS = {
    "cut off at the token limit": "length|max_?(output_)?tokens|token_limit|context_window",
    "stopped by a filter or refusal": (
        "filter|refusal|safety|recitation|blocklist|prohibited|spii|guardrail|sensitive|armor|jailbreak|toxic"
    ),
    "ended early by the provider": "incomplete|malformed|unexpected|too_many|insufficient|language|^other$",
}


def abnormal_stops(span: FinishedSpan) -> list[str]:
    reasons = span.attributes.get(keys.FINISH_REASONS)
    listed = reasons if isinstance(reasons, list) else [reasons] if reasons else []
    return [
        stop for stop, names in _STOPS.items() if any(re.search(names, str(each).lower()) for each in listed)
    ]
