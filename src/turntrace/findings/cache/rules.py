"""Each provider's rules for its prompt cache. Reported usage overrules them."""

import re
from functools import lru_cache

from msgspec import Struct

from turntrace.model.findings import Cause

FIVE_MINUTES, HALF_AN_HOUR, AN_HOUR = 300, 1800, 3600


class Rules(Struct, frozen=True, kw_only=True):
    opt_in: bool = False  # It caches only up to a marker, and reports what it wrote.
    known: bool = True  # The model is known to have a cache.
    min_tokens: int = 1024
    step_tokens: int = 1  # Prefixes are cached in multiples of this.
    lifetime_seconds: int = FIVE_MINUTES
    dependable: bool = True  # An unchanged prefix is read whole, as a rule.
    settings_spoil_all: bool = False  # Elsewhere a changed setting leaves tools and system prompt cached.


# By a pattern in the model's name. The first that matches wins.
_MODELS = {
    r"claude-(instant|v?2|3-(haiku|sonnet|opus|5-sonnet))": Rules(opt_in=True, known=False),
    r"claude-(opus-4[-.][56]|haiku-4[-.]5)": Rules(opt_in=True, min_tokens=4096),
    r"claude-(opus-4[-.]7|3[-.]5-haiku)": Rules(opt_in=True, min_tokens=2048),
    r"claude": Rules(opt_in=True),
    r"amazon\.nova": Rules(opt_in=True, known=False, settings_spoil_all=True),
    r"gpt-4o-2024-05-13|chatgpt-4o|gpt-oss": Rules(known=False, dependable=False, lifetime_seconds=AN_HOUR),
    r"gpt-(5\.[6-9]|[6-9])": Rules(step_tokens=128, lifetime_seconds=HALF_AN_HOUR),
    r"gpt-(4o|4\.1|5)|\bo[1-9]\b": Rules(step_tokens=128),
    r"gemini-2\.5": Rules(min_tokens=2048, dependable=False, lifetime_seconds=AN_HOUR),
    r"gemini-[3-9]": Rules(min_tokens=4096, dependable=False, lifetime_seconds=AN_HOUR),
}
_OTHER = Rules(known=False, dependable=False, lifetime_seconds=AN_HOUR)
_OTHER_OPT_IN = Rules(known=False, opt_in=True)

# A request's own choice of lifetime. A quote inside a JSON string is escaped, so text cannot pass for it.
_LIFETIME = re.compile(rb'"(?:ttl|prompt_cache_retention)"\s*:\s*"(\d{1,4})([mh])"')

# What Anthropic's `diagnostics` and OpenAI's `prompt_cache_diagnostics` say.
STATED_CAUSES: dict[str | None, Cause] = {
    "model_changed": "model_changed",
    "system_changed": "system_changed",
    "tools_changed": "tools_changed",
    "messages_changed": "messages_changed",
    "input_changed": "messages_changed",
    "context_compacted": "compacted",
    "prompt_cache_key_changed": "settings_changed",
    "text_format_changed": "settings_changed",
    "reasoning_effort_changed": "settings_changed",
    "verbosity_changed": "settings_changed",
    "service_tier_changed": "settings_changed",
}


@lru_cache(maxsize=256)
def rules_for(api: str, model: str) -> Rules:
    for pattern, rules in _MODELS.items():
        if re.search(pattern, model, re.IGNORECASE):
            return rules
    return _OTHER_OPT_IN if api.startswith(("anthropic", "bedrock")) else _OTHER


def lifetime_asked_in(body: bytes) -> int:
    """Return the longest lifetime that a request asks for, in seconds, or 0."""
    asked = (int(count) * (60 if unit == b"m" else AN_HOUR) for count, unit in _LIFETIME.findall(body))
    return max(asked, default=0)
