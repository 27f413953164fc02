"""A model call's provider, usage and cost attributes."""

from collections.abc import Callable
from itertools import compress

from msgspec.json import encode

from turntrace.accounting.costs import Cost, reported
from turntrace.accounting.pricing import Pricer
from turntrace.accounting.providers import provider_name
from turntrace.model import keys
from turntrace.model.calls import Iteration, Reply, Request, Usage
from turntrace.model.finished import Attributes
from turntrace.records import Generation
from turntrace.settings.model import Settings
from turntrace.util.diagnostics import guard

_PRICING = guard("pricing a model call")
_FURTHER_BUCKETS = ("input_cached_tokens", "input_cache_creation", "advisor", "server_tools", "other")


class Accountant:
    def __init__(self, settings: Settings, label: Callable[[str], str] = str) -> None:
        self._label = label
        self.pricer = Pricer(settings)
        self._split_reasoning = settings.split_reasoning

    def add_to(self, attributes: Attributes, generation: Generation) -> None:
        request, reply = generation.request or Request(), generation.reply or Reply()
        usage = reply.usage
        cost, source = reported(reply), "provided"
        if cost is None and usage is not None:
            source = "model-pricing"
            with _PRICING:  # The tokens are worth having without a cost.
                cost = self.pricer.price(generation, usage)
        provider = provider_name(generation.provider, generation.exchange.host, generation.api)
        attributes[keys.PROVIDER] = self._label(provider)
        attributes["turntrace.cost.source"] = "unknown" if cost is None else source
        if reply.service_tier:
            attributes["turntrace.service_tier"] = self._label(reply.service_tier[:64])
        if reply.openai_tier:
            attributes["openai.response.service_tier"] = reply.openai_tier
        asked_tier = request.parameters.get("service_tier", "auto")
        if asked_tier != "auto" and generation.api.startswith("openai"):
            attributes["openai.request.service_tier"] = asked_tier

        split_off = 0
        if usage is not None:
            reasoning = min(usage.reasoning, usage.output)
            # Left to price the call itself, Langfuse charges nothing for many models' reasoning bucket.
            if cost is not None if self._split_reasoning is None else self._split_reasoning:
                split_off = reasoning
            _describe_usage(attributes, usage, reasoning, split_off)
            if reply.iterations:
                _describe_advisor(attributes, reply.iterations)
        if cost is not None:
            _describe_cost(attributes, cost, split_off / usage.output if usage and split_off else 0.0)


def _describe_usage(attributes: Attributes, usage: Usage, reasoning: int, split_off: int) -> None:
    attributes[keys.INPUT_TOKENS] = usage.whole_input
    attributes[keys.OUTPUT_TOKENS] = usage.output
    details = {"input": usage.input, "output": usage.output - split_off}
    if usage.cache_read:
        attributes[keys.CACHE_READ_TOKENS] = details["input_cached_tokens"] = usage.cache_read
    if usage.cache_write:
        # The conventions renamed this count, and backends know one name or the other.
        attributes[keys.CACHE_WRITE_TOKENS] = usage.cache_write
        attributes["gen_ai.usage.cache_creation.input_tokens"] = usage.cache_write
        details["input_cache_creation"] = usage.cache_write
        if usage.cache_write_1h:
            attributes["turntrace.usage.cache_write_1h"] = min(usage.cache_write_1h, usage.cache_write)
    if audio := usage.input_audio + usage.cache_read_audio:
        attributes["gen_ai.usage.audio.input_tokens"] = audio
    if usage.cache_read_audio:
        attributes["gen_ai.usage.audio.cache_read.input_tokens"] = usage.cache_read_audio
    if usage.output_audio:
        attributes["gen_ai.usage.audio.output_tokens"] = usage.output_audio
    if reasoning:
        attributes[keys.REASONING_TOKENS] = reasoning
    if split_off:
        details["output_reasoning_tokens"] = split_off
    for name in usage.unstated:
        del attributes[f"gen_ai.usage.{name}_tokens"], details[name]
    if details:
        attributes[keys.USAGE_DETAILS] = encode(details).decode()
    if usage.quantities:  # Not in the details, which Langfuse adds up as tokens.
        attributes.update((f"turntrace.usage.{unit}", amount) for unit, amount in usage.quantities.items())


def _describe_advisor(attributes: Attributes, iterations: list[Iteration]) -> None:
    if apart := [each.usage for each in iterations if not each.in_totals]:
        read = sum(usage.whole_input for usage in apart)
        attributes["turntrace.usage.advisor.input_tokens"] = read
        attributes["turntrace.usage.advisor.output_tokens"] = sum(usage.output for usage in apart)


def _describe_cost(attributes: Attributes, cost: Cost, reasoning_share: float) -> None:
    details = {}
    if cost.itemised:
        details = {"input": cost.input, "output": cost.output}
        if reasoning_share:
            exact = cost.reasoning is not None
            reasoning = cost.output * reasoning_share if cost.reasoning is None else cost.reasoning
            details["output"], details["output_reasoning_tokens"] = cost.output - reasoning, reasoning
            attributes["turntrace.cost.reasoning_source"] = "rate" if exact else "proportional-output-cost"
        amounts = (cost.cache_read, cost.cache_write, cost.advisor, cost.server_tools, cost.other)
        if any(amounts):
            details.update(compress(zip(_FURTHER_BUCKETS, amounts, strict=True), amounts))
    attributes[keys.COST] = details["total"] = cost.total
    attributes[keys.COST_DETAILS] = encode(details).decode()
    if cost.write_premium is not None:
        attributes[keys.CACHE_WRITE_PREMIUM] = cost.write_premium
    if cost.read_saving is not None or cost.write_premium is not None:
        attributes[keys.CACHE_SAVING] = (cost.read_saving or 0.0) - (cost.write_premium or 0.0)
    if cost.excludes:
        attributes[keys.COST_EXCLUDES] = list(dict.fromkeys(cost.excludes))
