"""Reads a model's list prices out of the data bundled with genai-prices. Importing this module is slow."""

import re
from datetime import UTC, date, datetime, time
from typing import TYPE_CHECKING, Any

from turntrace.accounting import list_rules, price_data
from turntrace.accounting.providers import maker
from turntrace.accounting.tariffs import STANDARD, TOKEN_UNITS, Offer, Price, Tariff

if TYPE_CHECKING:
    from genai_prices import data, types
else:
    # Its data and not its snapshot, which the app may replace with downloaded prices.
    data, types = price_data.load("data", "types")

providers = data.providers
_TOKEN_UNITS = {f"{unit}_mtok": unit for unit in TOKEN_UNITS} | {
    "output_reasoning_mtok": "reasoning",
    "cache_audio_read_mtok": "cache_read_audio",
    "cache_image_read_mtok": "cache_read_image",
}
# The ending of any other price's name, its unit's, and how many thousands of that the price is for.
_MEASURES = {
    "kcount": ("", 1),
    "kpages": ("_pages", 1),
    "mchars": ("_characters", 1000),
    "hours": ("_seconds", 3.6),
}
_TIER_CONDITIONS = ("service_tier", "processing", "speed")


def list_prices(seller: str, model: str) -> Tariff | None:
    provider = _provider(seller) or _provider(maker(model) or "")
    if provider is None:
        return None
    # Gateways and Google put a route before the name, and Bedrock an ARN.
    for name in (model, model.rpartition("/")[2]):
        if found := provider.find_model(name, all_providers=providers):
            fallbacks = (each for each in providers if each.id in (provider.fallback_model_providers or ()))
            owner = next(each for each in (provider, *fallbacks) if any(found is own for own in each.models))
            return _tariff(found, owner.id, resold=owner is not provider)
    return None


def _provider(seller: str) -> types.Provider | None:
    if "://" in seller:
        origin = "/".join(seller.split("/")[:3])
        for each in providers:
            # Some patterns are open-ended, and would match any host that begins like the provider's.
            if (found := re.match(each.api_pattern, seller)) and found.end() >= len(origin):
                return each
        return None
    return next((each for each in providers if each.id == seller), None)


def _tariff(model: types.ModelInfo, list_id: str, resold: bool) -> Tariff | None:
    entries: list[tuple[str, types.ModelPrice, Any]]
    if isinstance(model.prices, list):
        entries = [(STANDARD, each.prices, each.constraint) for each in reversed(model.prices)]
        entries += [(STANDARD, each.prices, None) for each in model.prices[:1]]
    else:
        entries = [(STANDARD, model.prices, None)]
    # A reseller's service tiers are its own affair. Releases that older Pydantic AI needs list none.
    for variant in () if resold else getattr(model, "price_variants", None) or ():
        (condition, tier), *others = variant.when.items()
        if condition in _TIER_CONDITIONS and tier != STANDARD and not others:
            entries.append((tier, variant.prices, variant.constraint))

    offers, listing = [], f"{list_id}/{model.id}"
    for tier, prices, constraint in entries:
        offer = Offer(tier=tier, prices=_prices(prices))
        if tier == STANDARD:
            offer.prices = list_rules.unlisted_prices(listing) | offer.prices
        if isinstance(constraint, types.StartDateConstraint):
            offer.since = _seconds(constraint.start_date, time())
        elif isinstance(constraint, types.TimeOfDateConstraint):
            day = date(1970, 1, 2)
            offer.daily = _seconds(day, constraint.start_time), _seconds(day, constraint.end_time)
        elif constraint is not None:
            return None
        offers.append(offer)
    return Tariff(offers, list_rules.same_as(listing), list_rules.unlisted_fees(listing))


def _seconds(day: date, clock: time) -> int:
    return int(datetime.combine(day, clock, clock.tzinfo or UTC).timestamp())


def _prices(prices: types.ModelPrice) -> dict[str, Price]:
    found = {}
    for key, value in vars(prices).items():
        name, _, measure = key.rpartition("_")
        if value is not None and key in _TOKEN_UNITS:
            found[_TOKEN_UNITS[key]] = _price(value)
        elif value is not None and measure in _MEASURES:
            ending, thousands = _MEASURES[measure]
            found[name + ending] = _price(value, thousands)
    return found


def _price(value: Any, divisor: float = 1) -> Price:
    if isinstance(value, types.TieredPrices):
        steps = [(-1, value.base), *((tier.start, tier.price) for tier in value.tiers)]
    else:
        steps = [(-1, value)]
    return [(start, float(amount) / divisor) for start, amount in steps]
