"""One model's entry in a prices file, under the field names that people use."""

import re
from difflib import get_close_matches
from math import inf
from typing import Any

from turntrace.accounting.tariffs import STANDARD, TOKEN_UNITS, Offer, Price, Tariff

_MEASURES = (
    *("input_characters", "input_audio_seconds", "output_audio_seconds", "output_video_seconds"),
    *("output_images", "input_document_pages", "input_annotated_document_pages", "rerank_searches"),
)
_FEE_UNITS = (
    *("web_searches", "web_search_previews", "storage_searches", "social_searches", "code_executions"),
    *("image_generations", "maps_searches", "nova_grounding", "requests", *_MEASURES),
)
_SAME_AS = {"cache_read": "input", "cache_write": "input"}  # Most servers have no cache prices.
_UNITS = {unit: unit for unit in (*TOKEN_UNITS, *_FEE_UNITS)} | {
    **dict.fromkeys(("prompt", "in"), "input"),
    **dict.fromkeys(("completion", "out"), "output"),
    **dict.fromkeys(("cached", "cached_input", "input_cached", "cache_read_input"), "cache_read"),
    **dict.fromkeys(("cache_creation", "cache_creation_input", "input_cache_creation"), "cache_write"),
    "input_cache_read": "cache_read",
    "input_cache_write": "cache_write",
    **dict.fromkeys(("cache_write_5m", "cache_write_30m"), "cache_write"),
    "cache_write_12h": "cache_write_1h",
    "output_reasoning": "reasoning",
    "cache_audio_read": "cache_read_audio",
    "web_search": "web_searches",
}
# How many tokens or uses a price is for, when its name says so, as `input_cost_per_1k_tokens` does.
_QUANTITIES = (
    (r"_(per_)?(m_?tok|1?_?m|1?_?million)(_tokens)?$", 1e6),
    (r"_(per_)?(kcount|1?_?k|thousand|1000)(_tokens)?$", 1e3),
    (r"_(per_(token|use|call|request|search|query|image|second|character|page)|token_cost)$", 1.0),
)
_TIERS = ("batch", "flex", "priority", "fast", "ultrafast", "scale", "reserved", "provisioned_throughput")
_GROUPS = ("cost", "costs", "price", "prices", "pricing", STANDARD)
# Fields that describe a model, as in the price lists of LiteLLM and Pi.
_REMARKS = (
    r"model|id|name|(litellm_)?provider|comment|description|notes?|source"
    r"|mode|context_(window|length)|(max|supports|supported)_.*|deprecation_date|[rt]pm|output_vector_size"
    r"|tool_use_system_prompt_tokens|prompt_cache_min_tokens"
)
_LONG_CONTEXT = r"above_?(\d{1,9})([km]?)(_tokens)?"
_MULTIPLES = {"": 1, "k": 1000, "m": 1_000_000}
# LiteLLM puts the conditions at the end of a price's name.
_CONDITIONS = rf"(.+?)(_above_1hr)?(?:_({_LONG_CONTEXT}))?(?:_(batch|flex|priority)(?:es)?)?"
# In USD per million tokens, and per thousand uses. A price outside these was meant for another quantity.
_MIN_TOKEN_PRICE, _MAX_TOKEN_PRICE = 0.001, 10_000
_MIN_FEE = 0.1


class BadField(Exception):
    def __init__(self, key: str, problem: str) -> None:
        super().__init__(problem)
        self.keys = [key]


def is_entry(key: str, value: Any) -> bool:
    """Whether this belongs to a model's entry, and is not a further model below it."""
    name = _plain(key)
    return (
        not isinstance(value, dict) or name in (*_TIERS, *_GROUPS) or bool(re.fullmatch(_LONG_CONTEXT, name))
    )


def read_entry(table: dict[str, Any]) -> Tariff:
    tiers: dict[str, dict[str, Price]] = {STANDARD: {}}
    _collect(table, tiers, STANDARD, -1)
    if -1 not in dict(tiers[STANDARD].get("input", ())) and tiers[STANDARD].keys().isdisjoint(_MEASURES):
        raise BadField("", "the `input` price is missing")
    for prices in tiers.values():
        for unit, price in prices.items():
            if -1 not in dict(price):  # A tier that gives only a long-context price.
                price += [each for each in tiers[STANDARD].get(unit, ()) if each[0] == -1]
            price.sort()
    return Tariff([Offer(tier=tier, prices=prices) for tier, prices in tiers.items()], _SAME_AS)


def _collect(table: dict[str, Any], tiers: dict[str, dict[str, Price]], tier: str, above: int) -> None:
    for key, value in table.items():
        name = _plain(key)
        if re.fullmatch(_REMARKS, name) or value is None or states_the_unit(key, value):
            continue
        if not isinstance(value, dict):
            parts = re.fullmatch(_CONDITIONS, name)
            plain, for_an_hour, length, *_, own_tier = parts.groups() if parts else (name, None, None, None)
            unit, amount = _price(key, plain, value)
            unit = "cache_write_1h" if for_an_hour and unit == "cache_write" else unit
            price = tiers.setdefault(own_tier or tier, {}).setdefault(unit, [])
            start = _threshold(length or "") or above
            if start in dict(price):
                raise BadField(key, f"{key[:60]!r} is given twice, under different names")
            price.append((start, amount))
            continue
        if not (_threshold(name) or name in _TIERS or name in _GROUPS):
            raise BadField(key, f"{key[:60]!r} is neither a service tier nor like `above_200k`")
        try:
            _collect(value, tiers, name if name in _TIERS else tier, _threshold(name) or above)
        except BadField as error:
            error.keys.insert(0, key)
            raise


def states_the_unit(key: str, value: Any) -> bool:
    """Whether this only says what prices are measured in. Any unit but ours is refused."""
    name = _plain(key)
    if name == "currency" and str(value).upper() != "USD":
        raise BadField(key, "prices must be in USD")
    is_unit = name in ("unit", "units", "per") and not isinstance(value, dict)
    if is_unit and not re.search(r"(?i)million|mtok|1 ?m\b|1m_|1[,_]?000[,_]?000\b", str(value)):
        raise BadField(key, "prices must be per million tokens, or named like `input_per_1k`")
    return is_unit or name == "currency"


def _threshold(name: str) -> int | None:
    length = re.fullmatch(_LONG_CONTEXT, name)
    return length and int(length[1]) * _MULTIPLES[length[2]]


def _price(key: str, name: str, value: Any) -> tuple[str, float]:
    quantity = None
    for pattern, count in _QUANTITIES:
        if found := re.search(pattern, name):
            name, quantity = name[: found.start()], count
            break
    name = "_".join(
        word for word in name.split("_") if word not in ("cost", "price", "usd", "token", "tokens")
    )
    unit = _UNITS.get(name)
    if unit is None:
        hint = "".join(f" (did you mean `{_UNITS[near]}`?)" for near in get_close_matches(name, _UNITS, 1))
        raise BadField(key, f"{key[:60]!r} is not a known price{hint}")
    try:
        amount = float(str(value).strip().removeprefix("$"))
    except ValueError:
        amount = -1.0
    if not 0 <= amount < inf:
        raise BadField(key, f"{key[:60]!r} must be a number of US dollars, 0 or more, such as 2.50")
    usual = 1e6 if unit in TOKEN_UNITS else 1e3
    amount *= usual / (quantity or usual)
    if problem := _wrong_quantity(unit, amount, is_named=quantity is not None):
        raise BadField(key, f"{key[:60]!r} {problem}")
    return unit, amount


def _wrong_quantity(unit: str, amount: float, is_named: bool) -> str | None:
    """Say what is wrong with a price of unlikely size. `is_named` is whether its name gave a quantity."""
    if unit not in TOKEN_UNITS:
        if not is_named and 0 < amount < _MIN_FEE and not unit.endswith(("_characters", "_seconds")):
            return f"looks like a fee per use: give it per thousand, or name it `{unit}_per_use`"
    elif not is_named and 0 < amount < _MIN_TOKEN_PRICE:
        return f"looks like a price per token: give it per million, or name it `{unit}_cost_per_token`"
    elif is_named and amount > _MAX_TOKEN_PRICE:
        return f"comes to ${amount:,.0f} per million tokens: if it is a price per million, name it `{unit}`"
    return None


def _plain(key: str) -> str:
    """Return a key in snake case: `cacheRead`, `Cache-Read` and `cache read` are all `cache_read`."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z0-9])", "_", key.strip()).lower()
    return re.sub(r"[\s_-]+", "_", words)
