"""Finds the rates for each pass of a call: the user's own first, else the list prices."""

import re
from functools import cached_property
from typing import TYPE_CHECKING

from msgspec.structs import replace

from turntrace.accounting import list_rules, providers
from turntrace.accounting.costs import Cost, Unpriced, add_fees, add_usage, rates_for
from turntrace.accounting.tariffs import STANDARD, Rates, Tariff
from turntrace.model.calls import Iteration, Reply, Request, Usage
from turntrace.records import Generation
from turntrace.settings.model import Settings
from turntrace.util.bounded import BoundedDict

if TYPE_CHECKING:
    from turntrace.accounting.cache import ListPrices

MAX_CACHED_MODELS = 1024
MAX_MODEL_NAME_CHARS = 2048  # Bedrock's limit for an ARN.
_PROFILE = ":application-inference-profile/"


class Pricer:
    def __init__(self, settings: Settings) -> None:
        self._directory = settings.directory
        self._own = None
        if settings.prices is not None:
            from turntrace.accounting.price_file import read_prices

            self._own = read_prices(settings.prices)
        self._known: BoundedDict[object, tuple[int, Tariff | None, list[Rates]]]
        self._known = BoundedDict(MAX_CACHED_MODELS)

    def price(self, generation: Generation, usage: Usage) -> Cost | None:
        request, reply = generation.request or Request(), generation.reply or Reply()
        if reply.gateway_cached:
            return None
        tier = reply.service_tier or STANDARD
        cost = Cost()
        try:
            served = reply.model
            if generation.named_model not in (None, request.model) and _PROFILE in (request.model or ""):
                served = generation.named_model
            own_rates = self._rates(generation, served, request.model, tier)
            for each in _passes(usage, reply.iterations) if reply.iterations else (Iteration(usage=usage),):
                # After a fallback, the model that was asked for is not the one that answered.
                same = each.model in (None, reply.model) or (each.in_totals and each.model == request.model)
                by_length = own_rates if same else self._rates(generation, each.model, None, tier)
                length = each.usage.whole_input
                rates = rates_for(length, by_length)
                if reply.pass_input is not None and each.usage is usage:
                    # The long-context rate is for each pass, and the later passes may have reached it.
                    summed, rates = rates, rates_for(min(length, reply.pass_input), by_length)
                    if rates is not summed:
                        cost.excludes += ("long_context",)
                if each.billed is None:
                    return None
                into = cost if each.in_totals else Cost()
                if each.billed:
                    charged = rates.with_surcharge(reply.surcharge) if reply.surcharge else rates
                    add_usage(into, each.usage, charged)
                if into is not cost:
                    cost.advisor += into.total
                    cost.total += into.total
            if own_rates:
                add_fees(cost, usage, own_rates[-1])
        except Unpriced:
            return None
        return cost

    def _rates(self, generation: Generation, served: str | None, asked: str | None, tier: str) -> list[Rates]:
        route = providers.route(generation.exchange.host, generation.exchange.path)
        key = (served, asked, tier, generation.exchange.host, route, generation.provider, generation.api)
        # Prices change on the minute at the finest.
        minute = (generation.start_ns + generation.trace.wall_offset_ns) // 60_000_000_000
        known = self._known.get(key)
        if known is not None and known[0] == minute:
            return known[2]
        if len(served or "") > MAX_MODEL_NAME_CHARS or len(asked or "") > MAX_MODEL_NAME_CHARS:
            return []
        tariff = known[1] if known else self._tariff(generation, route, served, asked, tier)
        rates = tariff.rates(tier, minute * 60) if tariff else []
        self._known[key] = (minute, tariff, rates)
        return rates

    def _tariff(
        self, generation: Generation, route: str, served: str | None, asked: str | None, tier: str
    ) -> Tariff | None:
        names = [name.strip().lower() for name in (served, asked) if name]
        if not names:
            return None
        seller = providers.seller(generation.provider, generation.exchange.host, route, generation.api)
        if self._own is not None:
            name = providers.provider_name(generation.provider, generation.exchange.host, generation.api)
            own = self._own.find(names, [generation.exchange.host, name, seller or ""])
            if own is not None and any(offer.tier == tier for offer in own.offers):
                return own
        if seller is None or ":provisioned-model/" in names[-1]:  # That is billed by the hour.
            return None
        # Only the name in a Bedrock request has the region, which sets the price. Elsewhere the name
        # that was asked for may be any alias, so it counts only when the reply gives none.
        on_bedrock = seller == "aws" or re.search(r"anthropic\.claude-", names[-1])
        for model in reversed(names) if on_bedrock else names[:1]:
            if (seller or providers.maker(model)) and (tariff := self._listed.find(seller, model)):
                # An application profile hides whether it routes globally, which is cheaper.
                hidden = _PROFILE in names[-1] and not re.match(r"[a-z-]+\.\w+\.", model)
                share = None if hidden else list_rules.regional_uplift(generation.exchange.host, model)
                unknown = ("regional_uplift",) if share is None else ()
                return replace(tariff, uplift=share or 0.0, unknown_fees=tariff.unknown_fees + unknown)
        return None

    @cached_property
    def _listed(self) -> "ListPrices":
        from turntrace.accounting.cache import ListPrices

        return ListPrices(self._directory)


def _passes(usage: Usage, iterations: list[Iteration]) -> list[Iteration]:
    """Return the passes to price: the iterations if they add up to `usage`, else the call as one."""
    counted = [each.usage for each in iterations if each.in_totals]
    buckets = ("input", "cache_read", "cache_write", "cache_write_1h", "output")
    if all(sum(getattr(each, name) for each in counted) == getattr(usage, name) for name in buckets):
        return iterations
    return [Iteration(usage=usage), *(each for each in iterations if not each.in_totals)]
