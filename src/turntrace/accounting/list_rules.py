"""Billing rules that providers publish, and that the price list has no field for."""

import re

from turntrace.accounting.tariffs import Price

# Each row has a pattern for `<price list>/<model>`, and says nothing where the list has its own price.
# Units that cost the same as another.
_SAME_AS = (
    (r"google/gemini-", {"input_audio": "input", "cache_read_audio": "cache_read"}),
    (r".*(-tts|-live-translate)", {"output_audio": "output"}),
    (r"openai/gpt-image-", {"output_image": "output"}),
    (r"(openai|azure|deepseek|x-ai)/|google/gemini-", {"cache_write": "input"}),  # No premium.
    (r"cerebras/|openai/.*-pro$", {"cache_read": "input"}),  # No discount.
)
# Prices, in the list's own measures.
_PRICES = (
    (r"aws/.*amazon\.nova-", {"cache_write": 0.0}),
    (r"openai-decisions/", {"output": 0.0}),
    (r"openai/gpt-4", {"web_search_previews": 25.0}),  # On models that do not reason.
)
# Models that search on every call, for a fee that the reply does not count.
_ALWAYS_SEARCHES = r".*(-search-(preview|api)|sonar-pro-search|sonar-.*-online)"

_REGIONAL_UPLIFT = 0.1
# A host, the models that cost more there, and by what share (None if that varies).
_REGIONS = (
    (r".+-aiplatform\.googleapis\.com|aiplatform\..+\.rep\.googleapis\.com", (
        (r"claude-(?!3|(opus|sonnet)-4(-[01])?($|[-@]20)|4-)", _REGIONAL_UPLIFT),
        (r"gemini-(?![12]\.|embedding|live-2)", None),
    )),
    (r"\w+\.api\.openai\.com", ((r"gpt-(5\.[4-9]|[6-9])", _REGIONAL_UPLIFT),)),
    (r"api\.\w+\.mistral\.ai", ((r"", _REGIONAL_UPLIFT),)),
)  # fmt: skip


def same_as(listing: str) -> dict[str, str]:
    return {
        unit: other for pattern, row in _SAME_AS if re.match(pattern, listing) for unit, other in row.items()
    }


def unlisted_prices(listing: str) -> dict[str, Price]:
    rows = (row for pattern, row in _PRICES if re.match(pattern, listing))
    return {unit: [(-1, amount)] for row in rows for unit, amount in row.items()}


def unlisted_fees(listing: str) -> tuple[str, ...]:
    return ("web_searches",) if re.match(_ALWAYS_SEARCHES, listing) else ()


def regional_uplift(host: str, model: str) -> float | None:
    """Return the share that a regional endpoint adds to token prices, or None if it is unknown."""
    for pattern, models in _REGIONS:
        if re.fullmatch(pattern, host.lower()):
            name = model.rpartition("/")[2]
            return next((share for each, share in models if re.match(each, name)), 0.0)
    return 0.0
