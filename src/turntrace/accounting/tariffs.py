"""One model's prices, and the rates that they come to for a given call."""

from msgspec import Struct
from msgspec.structs import replace

# Prices of these are in USD per million tokens. Any other price is in USD per thousand uses.
TOKEN_UNITS = (
    *("input", "cache_read", "cache_write", "cache_write_1h", "output", "reasoning"),
    *("input_audio", "cache_read_audio", "output_audio", "output_image"),
)
STANDARD = "standard"

# Rising pairs of a number of input tokens, and the price once a pass has more. The first number is -1.
Price = list[tuple[int, float]]


class Offer(Struct, kw_only=True, omit_defaults=True):
    """Prices for one service tier, and when they hold."""

    prices: dict[str, Price]
    tier: str = STANDARD
    since: int = 0  # Seconds since the epoch.
    daily: tuple[int, int] | None = None  # From and until, in seconds after midnight UTC.

    def holds(self, time: int) -> bool:
        if self.daily is None:
            return time >= self.since
        start, end = self.daily
        return (time - start) % 86400 < (end - start) % 86400


class Rates(Struct, kw_only=True):
    """USD for each token or use. None where there is no price."""

    above: int  # They apply to a pass with more input tokens than this.
    input: float | None
    cache_read: float | None
    cache_write: float | None
    cache_write_1h: float | None
    output: float | None
    reasoning: float | None
    input_audio: float | None
    cache_read_audio: float | None
    output_audio: float | None
    output_image: float | None
    fees: dict[str, float]

    def with_surcharge(self, share: float) -> "Rates":
        priced = {unit: rate for unit in TOKEN_UNITS if (rate := getattr(self, unit))}
        return replace(self, **{unit: rate * (1 + share) for unit, rate in priced.items()})


class Tariff(Struct, omit_defaults=True):
    """Within a tier, the first offer that holds wins. A tier's prices are laid over the standard ones."""

    offers: list[Offer]

    def rates(self, tier: str, time: int) -> list[Rates]:
        """Return the rates for each context length, longest first, or none if the tier has no prices."""
        current = [offer for offer in self.offers if offer.holds(time)]
        prices = next((offer.prices for offer in current if offer.tier == STANDARD), {})
        if tier != STANDARD:
            overlays = [offer.prices for offer in current if offer.tier == tier and offer.prices]
            if not overlays:
                return []
            for overlay in reversed(overlays):
                prices = prices | overlay
        thresholds = {above for price in prices.values() for above, _ in price}
        return [_rates_above(above, prices) for above in sorted(thresholds, reverse=True)]


def _rates_above(above: int, prices: dict[str, Price]) -> Rates:
    own = {
        unit: amount / (1e6 if unit in TOKEN_UNITS else 1e3)
        for unit, price in prices.items()
        for start, amount in price
        if start <= above
    }

    def first(*units: str) -> float | None:
        return next((own[unit] for unit in units if unit in own), None)

    return Rates(
        above=above,
        input=first("input"),
        cache_read=first("cache_read", "input"),
        cache_write=first("cache_write", "input"),
        # Whoever charges for five-minute writes charges more for these, so that rate cannot stand in.
        cache_write_1h=first("cache_write_1h") if "cache_write" in own else first("cache_write_1h", "input"),
        output=first("output"),
        reasoning=first("reasoning", "output"),
        input_audio=first("input_audio", "input"),
        cache_read_audio=first("cache_read_audio", "cache_read", "input_audio", "input"),
        output_audio=first("output_audio", "output"),
        output_image=first("output_image", "output"),
        fees={unit: rate for unit, rate in own.items() if unit not in TOKEN_UNITS},
    )
