from datetime import datetime
from pathlib import Path

import pytest
from genai_prices import Usage, data
from genai_prices.data import providers
from hypothesis import given, settings
from hypothesis import strategies as st

from turntrace.accounting import catalog, costs, lazy_models
from turntrace.model.calls import Usage as Buckets

counts = st.integers(0, 300_000)
MODELS = ["gpt-5.4", "gpt-audio", "claude-sonnet-4-5", "gemini-2.5-flash", "gemini-3-pro-image-preview"]
FIELDS = [
    name for name in Buckets.__struct_fields__ if name not in ("server_tools", "quantities", "unstated")
]


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(
    model=st.sampled_from(MODELS), usage=st.fixed_dictionaries(dict.fromkeys(FIELDS, counts)), searches=counts
)
def test_buckets_are_never_negative_and_add_up_whatever_the_counts(account, model, usage, searches):
    found = account(model, usage | {"server_tools": {"web_searches": searches}})
    cost = found["cost"] or {"total": 0, "input": 0}
    assert (
        sum(found["usage"].values())
        == found["gen_ai.usage.input_tokens"] + found["gen_ai.usage.output_tokens"]
    )
    assert min(*found["usage"].values(), *cost.values()) >= 0
    assert cost.pop("total") == found.get("gen_ai.usage.cost", 0) == pytest.approx(sum(cost.values()))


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
    plain = {"input": 400 * scale, "output": 100, "reasoning": 30, "server_tools": {"web_searches": 2}}
    their_plain = {"input_tokens": 400 * scale, "output_tokens": 100, "output_reasoning_tokens": 30}
    shapes = [
        ({}, {}),
        ({"cache_read": 300 * scale}, {"input_tokens": 700 * scale, "cache_read_tokens": 300 * scale}),
        ({"cache_write": 200 * scale}, {"input_tokens": 600 * scale, "cache_write_tokens": 200 * scale}),
        *(({name: 20}, {f"{name}_tokens": 20}) for name in FIELDS if name.startswith(("input_", "output_"))),
    ]
    for provider, loaded in zip(providers, catalog.providers, strict=True):
        for model, our_copy in zip(provider.models, loaded.models, strict=True):
            by_length = catalog._tariff(our_copy, provider.id, False).rates(tier, int(when.timestamp()))
            for our_part, their_part in shapes:
                ours, cost = Buckets(**plain | our_part), costs.Cost()
                if ours.cache_write and "amazon.nova-" in model.id:  # Free, which the list does not say.
                    continue
                try:
                    rates = costs.rates_for(ours.input + ours.cache_read + ours.cache_write, by_length)
                    costs.add_usage(cost, ours, rates)
                except costs.Unpriced:
                    continue
                costs.add_fees(cost, ours, rates)
                theirs = Usage(**their_plain | their_part, web_searches=2)
                listed = model.calc_price(
                    theirs, provider, genai_request_timestamp=when, price_context=context
                )
                assert cost.total == pytest.approx(float(listed.total_price)), (
                    provider.id,
                    model.id,
                    our_part,
                )
                compared += 1
    assert compared > (60 if context else 6000)


def lazy_providers(path):
    scope = {"__name__": data.__name__, "__package__": data.__package__}
    lazy_models.run_lazily(str(path), scope)
    return scope["providers"]


def test_a_price_list_that_is_replaced_while_the_app_runs_is_read_as_it_now_is(tmp_path):
    source = Path(data.__file__).read_bytes()
    (path := tmp_path / "data.py").write_bytes(source)
    lazy = {each.id: each for each in lazy_providers(path)}
    path.write_bytes(b"# Newer.\n" + source.replace(b"id='groq'", b"id='other'"))
    assert lazy["openai"].find_model("gpt-4o").id == "gpt-4o"
    assert lazy["groq"].models == []


def test_a_price_list_that_is_laid_out_otherwise_is_run_whole(tmp_path):
    (path := tmp_path / "data.py").write_text("from .types import *\nproviders = [Provider('a', 'A', 'url')]")
    assert [each.id for each in lazy_providers(path)] == ["a"]


def test_lazy_models_are_those_of_genai_prices():
    for provider, lazy in zip(providers, lazy_providers(data.__file__), strict=True):
        assert (vars(lazy)["id"], vars(lazy)["api_pattern"]) == (provider.id, provider.api_pattern)
        assert {name for name, value in vars(provider).items() if getattr(lazy, name) != value} <= {
            "extractors",
            "models",
        }
        assert not isinstance(lazy.models[0], type(provider.models[0]))
        for model, ours in zip(provider.models, lazy.models, strict=True):
            assert {name: getattr(ours, name) for name in vars(model)} == vars(model)
        name = provider.models[-1].id
        theirs, ours = provider.find_model(name), lazy.find_model(name)
        assert (ours and ours.id) == (theirs and theirs.id)
