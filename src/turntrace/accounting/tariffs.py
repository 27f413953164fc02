"""One model's prices, and the rates that they come to for a given call."""

from msgspec import Struct
from msgspec.structs import replace

# Prices of these are in USD per million tokens. Any other price is in USD per thousand of its unit.
TOKEN_UNITS = (
    *("input", "cache_read", "cache_write", "cache_write_1h", "output", "reasoning"),
    *("input_audio", "input_image", "input_video", "cache_read_audio", "cache_read_image"),
    *("output_audio", "output_image", "output_video"),
)
# Units that cost the same as another on every model that has no price of its own for them.
_SAME_AS = {
    "reasoning": "output",
    "input_image": "input",
    "input_video": "input",
    "cache_read_image": "cache_read",
    "input_audio_seconds": "audio_seconds",
    "output_audio_seconds": "audio_seconds",
    "web_search_previews": "web_searches",
}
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
    input_image: float | None
    input_video: float | None
    cache_read_audio: float | None
    cache_read_image: float | None
    output_audio: float | None
    output_image: float | None
    output_video: float | None
    fees: dict[str, float]  # For all that is not a token.
    unknown_fees: tuple[str, ...]

    def with_surcharge(self, share: float) -> "Rates":
        priced = {unit: rate for unit in TOKEN_UNITS if (rate := getattr(self, unit))}
        return replace(self, **{unit: rate * (1 + share) for unit, rate in priced.items()})


class Tariff(Struct, omit_defaults=True):
    """Within a tier, the first offer that holds wins. A tier's prices are laid over the standard ones."""

    offers: list[Offer]
    same_as: dict[str, str] = {}  # A unit that may lack a price, and the unit whose price it then has.
    unknown_fees: tuple[str, ...] = ()  # What every call is billed for, at no known price.
    uplift: float = 0.0  # The share that a regional endpoint adds to the token prices.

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
        return [self._rates_above(above, prices) for above in sorted(thresholds, reverse=True)]

    def _rates_above(self, above: int, prices: dict[str, Price]) -> Rates:
        rates = {
            unit: amount / (1e6 if unit in TOKEN_UNITS else 1e3)
            for unit, price in prices.items()
            for start, amount in price
            if start <= above
        }
        for unit, other in (self.same_as | _SAME_AS).items():
            if other in rates:
                rates.setdefault(unit, rates[other])
        # Whoever charges a premium for five-minute writes charges more for these.
        if "cache_write" in rates and rates["cache_write"] <= rates.get("input", 0):
            rates.setdefault("cache_write_1h", rates["cache_write"])
        tokens = {unit: rates.pop(unit, None) for unit in TOKEN_UNITS}
        listed = Rates(above=above, fees=rates, unknown_fees=self.unknown_fees, **tokens)
        return listed.with_surcharge(self.uplift)
