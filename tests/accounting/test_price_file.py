import re
from pathlib import Path

import pytest

USAGE = {"input": 1_000_000, "cache_read": 1_000_000, "output": 1_000_000}


@pytest.fixture
def priced(books, tmp_path):
    def priced(text):
        path = tmp_path / "prices"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return books(prices=path)

    return priced


@pytest.mark.parametrize(
    "text",
    [
        '["acme-1.5"]\ninput = 2\ncache_read = 0.5\noutput = 8',
        "[acme-1.5]\ninput_mtok = 2\ncache_read_mtok = 0.5\noutput_mtok = 8",
        '\ufeff# ours\r\ncurrency = "USD"\r\n[Models." ACME-1.5 "]\r\n'
        'Input = "$2.00"\r\ncache-read = " .5"\r\nOUTPUT = 8\r\n',
        '"acme-1.5" = { prompt = 2, cached_input = 0.5, completion = 8 }',
        '[[models]]\nname = "acme-1.5"\ninput_per_million = 2\n'
        "cached_per_1M_tokens = 0.5\noutput_price_per_1k = 0.008",
        '["acme-*"]\ninput = 2\ncache_read = 0.5\noutput = 8\n["*"]\ninput = 99',
        '["openai/acme-1.5"]\ninput = 2\ncache_read = 0.5\noutput = 8\n["acme-1.5"]\ninput = 99',
        '{"acme-1.5": {"input": 2, "cacheRead": 0.5, "output": 8, "cacheWrite": null}}',
        '// ours\r{"acme-1.5":\xa0{"inputPerMTok": 2, "cacheReadPerMTok": 0.5, "outputPer1M": 8}}',
        '{"models": [{"id": "acme-1.5", "cost": {"input": 2, "cacheRead": 0.5, "output": 8}}]}',
        '[\n {"Model": "acme-1.5", "input_tokens": 2, "input_cached_tokens": 0.5, "output_tokens": 8}]',
        '{"acme-1.5": {"input_cost_per_token": 2e-6, "output_cost_per_token": 8e-6,\n'
        '"cache_read_input_token_cost": 5e-7, "mode": "chat", "litellm_provider": "x", "max_tokens": 9}}',
    ],
)
def test_a_file_works_as_people_type_it(priced, caplog, text):
    found = priced(text)("acme-1.5", USAGE)
    assert not caplog.records
    assert found["cost"] == pytest.approx(
        {"input": 2, "input_cached_tokens": 0.5, "output": 8, "total": 10.5}
    )
    assert found["turntrace.cost.source"] == "model-pricing"


def test_own_prices_come_after_a_reported_cost_and_before_the_list(priced):
    account = priced("[gpt-4o]\ninput = 1\noutput = 1\n[prod-east]\ninput = 0\noutput = 0")
    assert account("gpt-4o", USAGE, cost=7.0)["gen_ai.usage.cost"] == 7
    assert account("openai/gpt-4o-2024-08-06", USAGE)["gen_ai.usage.cost"] == pytest.approx(3)
    assert account("gpt-4o-mini", USAGE)["gen_ai.usage.cost"] == pytest.approx(0.15 + 0.075 + 0.6)
    assert account("gpt-4.1", USAGE, asked="prod-east")["gen_ai.usage.cost"] == 0


def test_a_deployments_own_entry_outranks_its_models_family(priced):
    account = priced("[gpt-4o]\ninput = 1\n[prod-east]\ninput = 2")
    assert account("gpt-4o-2024-08-06", {"input": 10**6}, asked="prod-east")["gen_ai.usage.cost"] == 2


def test_tiers_long_context_and_fees_can_be_given(priced):
    account = priced(
        "[acme]\ninput = 1\noutput = 2\nweb_searches = 10\n"
        "[acme.above_200k]\ninput = 3\n[acme.flex]\ninput = 0.5\noutput = 1"
    )

    def cost(tokens, **facts):
        usage = {"input": tokens, "output": 10**6, "server_tools": {"web_searches": 100}}
        return account("acme", usage, **facts).get("gen_ai.usage.cost")

    assert cost(200_000) == pytest.approx(0.2 + 2 + 1)
    assert cost(300_000) == pytest.approx(0.9 + 2 + 1)
    assert cost(200_000, service_tier="flex") == pytest.approx(0.1 + 1 + 1)
    assert cost(200_000, service_tier="priority") is None


def test_output_without_a_price_is_not_free(priced):
    assert priced("[acme]\ninput = 1")("acme", USAGE)["cost"] is None


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[acme]\ninput = 1\noutput = $2\n", "not valid TOML.*line 3"),
        ("[acme]\ninput = 1\noutput =", "not valid TOML.*line 3"),
        ('{"acme": {\n"input": 1\n"output": 2}}', "not valid JSON.*line 3"),
        ("[acme]\ninput = 1\nouptut = 2", "line 3: 'ouptut' is not a known price .did you mean `output`"),
        ('# acme input\n[acme-2]\ninput = 1\n[acme]\ninput = "2,50"', "line 5: 'input' must be a number"),
        ('{"acme": {\n"input": 1,\n"output": -2}}', "line 3: 'output' must be a number"),
        ("[acme]\ninput = nan", "line 2: 'input' must be a number"),
        ("[acme]\ninput = true", "line 2: 'input' must be a number"),
        ("\n[acme]\noutput = 1", "line 2: the `input` price is missing"),
        ("[acme]\ninput = 1\n[acme.flex]\ninput = 'x'", "line 4: 'input' must be a number"),
        ('[acme]\ninput = 1\ncurrency = "EUR"', "line 3: prices must be in USD"),
        ('\ncurrency = "EUR"\n[acme]\ninput = 1\noutput = 1', "line 2: prices must be in USD"),
        ("[acme]\ninput = 1\ninput_mtok = 2", "line 3: 'input_mtok' is given twice"),
        ("\nacme = 3", "line 2: expected a model's name"),
        ("\n[acme]\n", "line 2: the `input` price is missing"),
        ("[acme]\ninput = 1".encode("utf-16"), "line 1 is not UTF-8"),
        ('{"data": [{"id": "acme", "pricing": {\n"prompt": "0.000002"}}]}', "line 2: .* price per token"),
        ('\nunit = "1k tokens"\n[acme]\ninput = 1\noutput = 1', "line 2: prices must be per million"),
        ("", "lists no model"),
        ("#" * 5_000_001, "larger than 5 MB"),
        ('{"a":' * 100_000, "nested too deeply"),
    ],
    ids=lambda value: ascii(value)[:40],
)
def test_a_broken_file_gets_one_message_and_list_prices_still_work(priced, caplog, text, expected):
    account = priced(text)
    [message] = caplog.messages
    assert re.search(f"TURNTRACE_PRICES: .*prices: .*{expected}", message)
    assert account("acme", USAGE)["turntrace.cost.source"] == "unknown"
    assert account("gpt-4o", {"input": 10**6})["gen_ai.usage.cost"] == 2.5


def test_one_bad_entry_spares_the_others(priced):
    assert priced("[bad]\ninput = 'x'\n[good]\ninput = 1")("good", {"input": 10**6})["gen_ai.usage.cost"] == 1


def test_a_missing_file_is_named(books, tmp_path, caplog):
    books(prices=tmp_path / "absent.toml")
    assert "absent.toml: No such file" in caplog.text


def test_the_manuals_examples_work(priced, caplog):
    page = (Path(__file__).parents[2] / "docs" / "cost.md").read_text(encoding="utf-8")
    examples = re.findall(r"```(?:toml|json)\n(.*?)```", page, re.DOTALL)
    assert [priced(text)("acme-large", {"input": 1000})["gen_ai.usage.cost"] for text in examples] == [
        0.003
    ] * 2
    assert not caplog.records


def test_conditions_may_stand_at_the_end_of_a_prices_name(priced, caplog):
    account = priced("""{"unit": "USD per 1M tokens", "acme": {
        "input_cost_per_token": 2e-6, "input_cost_per_token_above_200k_tokens": 4e-6,
        "input_cost_per_token_batches": 1e-6, "cache_creation_input_token_cost": 3e-6,
        "cache_creation_input_token_cost_above_1hr": 5e-6, "supported_endpoints": ["/v1/batch"]}}""")
    costs = [
        account("acme", usage, service_tier=tier)["gen_ai.usage.cost"]
        for usage, tier in (
            ({"input": 100_000}, None),
            ({"input": 300_000}, None),
            ({"input": 100_000}, "batch"),
            ({"cache_write": 100_000, "cache_write_1h": 100_000}, None),
        )
    ]
    assert costs == pytest.approx([0.2, 1.2, 0.1, 0.5]) and not caplog.messages


def test_a_tier_keeps_the_standard_input_price(priced):
    account = priced("[acme]\ninput = 2\noutput = 8\n[acme.flex]\noutput = 4")
    assert account("acme", USAGE, service_tier="flex")["gen_ai.usage.cost"] == pytest.approx(2 + 2 + 4)


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("output = 0.000015", "name it `output_cost_per_token`"),
        ("cache_read = 3e-7", "name it `cache_read_cost_per_token`"),
        ("flex.output = 7.5e-6", "looks like a price per token"),
        ("output_cost_per_token = 15", "$15,000,000 per million tokens"),
        ("web_searches = 0.01", "name it `web_searches_per_use`"),
    ],
)
def test_a_price_for_another_quantity_is_refused_in_any_field(priced, caplog, line, problem):
    found = priced(f"[acme]\ninput = 3\n{line}")("acme", {"input": 10})
    [warning] = caplog.messages
    assert found["cost"] is None and problem in warning and "line 3" in warning


def test_a_price_may_name_its_quantity(priced):
    account = priced("[acme]\ninput = 3\noutput_cost_per_token = 0.000015\nweb_searches_per_use = 0.01")
    found = account("acme", {"output": 1000, "server_tools": {"web_searches": 2}})
    assert found["cost"]["total"] == pytest.approx(0.015 + 0.02)


@pytest.mark.parametrize(("read", "saving"), [(0, -0.75), (100_000, -0.48), (1_000_000, 1.95)])
def test_the_cache_saving_is_net_of_the_premium_for_writes(priced, read, saving):
    account = priced("[acme]\ninput = 3\ncache_read = 0.3\ncache_write = 3.75")
    usage = {"input": 1_000_000, "cache_read": read, "cache_write": 1_000_000}
    stated = {"input": 3, "cache_read": read * 0.3e-6, "cache_write": 3.75}
    for found in (account("acme", usage), account("other", usage, cost_by_bucket=stated)):
        assert found["turntrace.usage.cache_saving"] == pytest.approx(saving)
        assert found["turntrace.usage.cache_write_premium"] == pytest.approx(0.75)
