"""Which finish reasons mean that an answer is not whole."""

import re
from functools import lru_cache
from typing import Literal

Stop = Literal["truncated", "refused", "incomplete"]

# Providers name them in many ways: `length`, `MAX_TOKENS`, `content_filter`, `IMAGE_SAFETY`…
_PATTERNS: dict[Stop, str] = {
    "truncated": "length|max_?(output_)?tokens|token_limit|context_window",
    "refused": (
        "filter|refusal|safety|recitation|blocklist|prohibited|spii|guardrail|sensitive|armor|jailbreak|toxic"
    ),
    "incomplete": "incomplete|malformed|unexpected|too_many|insufficient|language|^other$",
}


@lru_cache(maxsize=64)
def stop_of(reason: str) -> Stop | None:
    return next((stop for stop, names in _PATTERNS.items() if re.search(names, reason, re.IGNORECASE)), None)
