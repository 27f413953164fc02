import pytest

USAGE = {
    "input": 100,
    "cache_read": 600,
    "cache_write": 300,
    "cache_write_1h": 200,
    "output": 100,
    "reasoning": 40,
}


def test_totals_are_inclusive_and_langfuses_buckets_disjoint(account):
    found = account("claude-sonnet-4-5", USAGE)
    assert {key: value for key, value in found.items() if key.endswith(("_tokens", "_1h"))} == {
        "gen_ai.usage.input_tokens": 1000,
        "gen_ai.usage.output_tokens": 100,
        "gen_ai.usage.cache_read.input_tokens": 600,
        "gen_ai.usage.cache_write.input_tokens": 300,
        "gen_ai.usage.cache_creation.input_tokens": 300,
        "gen_ai.usage.reasoning.output_tokens": 40,
        "turntrace.usage.cache_write_1h": 200,
    }
    assert found["usage"] == {
        "input": 100,
        "input_cached_tokens": 600,
        "input_cache_creation": 300,
        "output": 60,
        "output_reasoning_tokens": 40,
    }


def test_missing_usage_is_absent(account):
    assert account("gpt-4o") == {
        "gen_ai.provider.name": "openai",
        "turntrace.cost.source": "unknown",
        "usage": None,
        "cost": None,
    }


def test_reasoning_is_clamped_to_output(account):
    found = account("gpt-5", {"output": 10, "reasoning": 25})
    assert found["gen_ai.usage.reasoning.output_tokens"] == 10
    assert found["usage"] == {"input": 0, "output": 0, "output_reasoning_tokens": 10}


@pytest.mark.parametrize(
    ("setting", "model", "split"),
    [(None, "gpt-5", True), (None, "private", False), (True, "private", True), (False, "gpt-5", False)],
)
def test_reasoning_is_split_off_only_with_a_cost_unless_the_setting_says_otherwise(
    books, setting, model, split
):
    found = books(split_reasoning=setting)(model, {"output": 100, "reasoning": 40})
    assert found["usage"]["output"] == (60 if split else 100)
    assert found["gen_ai.usage.reasoning.output_tokens"] == 40
    assert ("output_reasoning_tokens" in (found["cost"] or {})) == (split and model == "gpt-5")


@pytest.mark.parametrize("usage", [USAGE, None])
@pytest.mark.parametrize("cost", [0.42, 0.0])
def test_a_reported_cost_wins_even_at_zero(account, usage, cost):
    found = account("gpt-4o", usage, cost=cost)
    assert (found["turntrace.cost.source"], found["gen_ai.usage.cost"]) == ("provided", cost)
    assert found["cost"] == {"total": cost}
    assert "turntrace.usage.cache_saving" not in found


@pytest.mark.parametrize("cost", [-1.0, float("nan"), float("inf")])
def test_a_reported_cost_that_is_no_amount_is_ignored(account, cost):
    assert account("private", USAGE, cost=cost)["turntrace.cost.source"] == "unknown"


def test_reported_buckets_are_kept_and_made_to_add_up(account):
    buckets = {"input": 1.0, "cache_read": 0.5, "cache_write": 0.25, "output": 10.0}
    found = account("private", USAGE, cost=12.0, cost_by_bucket=buckets)
    assert found["cost"] == {
        "input": 1,
        "input_cached_tokens": 0.5,
        "input_cache_creation": 0.25,
        "output": 6,
        "output_reasoning_tokens": 4,
        "other": 0.25,
        "total": 12,
    }
    assert found["turntrace.usage.cache_saving"] == 5.5 + 2.75  # These writes cost less than plain input.
    assert account("private", USAGE, cost_by_bucket=buckets)["gen_ai.usage.cost"] == 11.75
    assert account("private", USAGE, cost=3.0, cost_by_bucket=buckets)["cost"] == {"total": 3}


@pytest.mark.parametrize(
    ("model", "source"), [("private", "unknown"), ("claude-sonnet-4-5", "model-pricing")]
)
def test_an_sdks_all_zero_cost_is_not_a_reported_cost(account, model, source):
    found = account(model, USAGE, cost=0.0, cost_by_bucket={"input": 0.0, "output": 0.0})
    assert found["turntrace.cost.source"] == source


@pytest.mark.parametrize(
    ("facts", "name"),
    [
        ({"provider": "acme", "host": "api.openai.com"}, "acme"),
        ({"host": "API.deepseek.com"}, "deepseek"),
        ({"host": "shop.openai.azure.com"}, "azure.ai.openai"),
        ({"host": "generativelanguage.googleapis.com"}, "gcp.gemini"),
        ({"host": "europe-west1-aiplatform.googleapis.com"}, "gcp.vertex_ai"),
        ({"host": "vpce-1.bedrock-runtime.us-east-1.vpce.amazonaws.com"}, "aws.bedrock"),
        ({"host": "notopenrouter.ai", "api": "anthropic.messages"}, "anthropic"),
        ({"api": "gemini.generate"}, "gcp.gemini"),
        ({"api": "bedrock.converse"}, "aws.bedrock"),
        ({"api": "", "host": ""}, "unknown"),
    ],
)
def test_the_provider_is_the_one_given_else_the_hosts_else_the_formats(account, facts, name):
    assert account("private", **facts)["gen_ai.provider.name"] == name
