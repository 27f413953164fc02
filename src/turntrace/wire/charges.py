"""The cost that a provider or gateway states beside its counts, in whichever format it speaks."""

from turntrace.wire.decoding import Count, Dollars, Shape

_TICKS_IN_A_DOLLAR = 1e10


class _Cost(Shape):
    upstream_inference_cost: Dollars = None
    total_cost: Dollars = None  # Perplexity


class Charged(Shape):
    cost: Dollars | _Cost = None  # OpenRouter
    cost_details: _Cost | None = None
    is_byok: bool | None = None
    cost_in_usd_ticks: Count = None  # xAI
    estimated_cost: Dollars = None  # DeepInfra

    def charge(self) -> float | None:
        if self.cost_in_usd_ticks:  # Through Azure it is always 0.
            return self.cost_in_usd_ticks / _TICKS_IN_A_DOLLAR
        cost = self.cost.total_cost if isinstance(self.cost, _Cost) else self.cost
        if self.is_byok and self.cost_details and self.cost_details.upstream_inference_cost is not None:
            return (cost or 0.0) + self.cost_details.upstream_inference_cost
        return self.estimated_cost if cost is None else cost
