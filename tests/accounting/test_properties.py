from datetime import datetime

import pytest
from genai_prices import Usage
from genai_prices.data import providers
from hypothesis import given, settings
from hypothesis import strategies as st

from turntrace.accounting import catalog, costs
from turntrace.model.calls import Usage as Buckets

counts = st.integers(0, 300_000)
MODELS = ["gpt-5.4", "gpt-audio", "claude-sonnet-4-5", "gemini-2.5-flash", "gemini-3-pro-image-preview"]
FIELDS = [name for name in Buckets.__struct_fields__ if name not in ("server_tools", "unstated")]


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(
    model=st.sampled_from(MODELS), usage=st.fixed_dictionaries(dict.fromkeys(FIELDS, counts)), searches=counts
)
def test_buckets_are_never_negative_and_add_up_whatever_the_counts(account, model, usage, searches):
    found = account(model, usage | {"server_tools": {"web_searches": searches}})
    assert (
        sum(found["usage"].values())
        == found["gen_ai.usage.input_tokens"] + found["gen_ai.usage.output_tokens"]
    )
    assert min(*found["usage"].values(), *found["cost"].values()) >= 0
    assert (
        found["cost"].pop("total") == found["gen_ai.usage.cost"] == pytest.approx(sum(found["cost"].values()))
    )


@pytest.mark.parametrize(
    ("scale", "at", "tier", "context"),
    [
        (1, "2025-06-01T20:00Z", "standard", None),
        (400, "2026-12-05T02:00Z", "standard", None),
        (1, "2026-12-05T12:00Z", "flex", {"service_tier": "flex"}),
        (400, "2026-12-05T12:00Z", "batch", {"processing": "batch"}),
    ],
)
def test_every_listed_model_costs_what_genai_prices_itself_says(scale, at, tier, context):
    when, compared = datetime.fromisoformat(at), 0
    ours = Buckets(
        input=400 * scale,
        cache_read=300 * scale,
        cache_write=200 * scale,
        output=100,
        input_audio=50,
        cache_read_audio=20,
        output_audio=10,
        output_image=5,
        reasoning=30,
        server_tools={"web_searches": 2},
    )
    theirs = Usage(
        input_tokens=900 * scale,
        cache_read_tokens=300 * scale,
        cache_write_tokens=200 * scale,
        input_audio_tokens=70,
        cache_audio_read_tokens=20,
        cache_audio_write_tokens=0,
        output_tokens=100,
        output_audio_tokens=10,
        output_image_tokens=5,
        output_reasoning_tokens=30,
        web_searches=2,
    )
    for provider, loaded in zip(providers, catalog.providers, strict=True):
        for model, our_copy in zip(provider.models, loaded.models, strict=True):
            by_length = catalog._tariff(our_copy, resold=False).rates(tier, int(when.timestamp()))
            cost = costs.Cost()
            try:
                rates = costs.rates_for(ours, by_length)
                costs.add_tokens(cost, ours, rates)
            except costs.Unpriced:
                continue
            costs.add_fees(cost, ours, rates)
            expected = model.calc_price(theirs, provider, genai_request_timestamp=when, price_context=context)
            assert cost.total == pytest.approx(float(expected.total_price)), (provider.id, model.id)
            compared += 1
    assert compared > (15 if context else 1500)
