"""Each expected sum is tokens times the provider's list rate, in millionths of a dollar."""

import pytest

from turntrace.model.calls import Iteration, Usage

SONNET = "claude-sonnet-4-5-20250929"
PLAIN = {"input": 1000, "output": 100}


def micro(**amounts):
    return pytest.approx(
        {name: each / 1e6 for name, each in (amounts | {"total": sum(amounts.values())}).items()}
    )


def total(attributes):
    cost = attributes.get("gen_ai.usage.cost")
    assert attributes["turntrace.cost.source"] == ("unknown" if cost is None else "model-pricing")
    assert (attributes["cost"] is None) == (cost is None)
    return None if cost is None else pytest.approx(cost * 1e6)


def test_cached_and_reasoning_tokens_are_priced_in_their_own_buckets(account):
    found = account("gpt-5", {"input": 400, "cache_read": 600, "output": 100, "reasoning": 40})
    assert found["cost"] == micro(
        input=400 * 1.25, input_cached_tokens=600 * 0.125, output=60 * 10, output_reasoning_tokens=40 * 10
    )
    assert found["turntrace.cost.reasoning_source"] == "proportional-output-cost"
    assert found["turntrace.usage.cache_saving"] == pytest.approx(600 * (1.25 - 0.125) / 1e6)


def test_one_hour_cache_writes_cost_more(account):
    found = account(SONNET, PLAIN | {"cache_write": 3000, "cache_write_1h": 2000})
    assert found["cost"] == micro(
        input=1000 * 3, input_cache_creation=1000 * 3.75 + 2000 * 6, output=100 * 15
    )


def test_one_hour_writes_are_never_priced_at_the_five_minute_rate(account):
    call = {"model": "anthropic/claude-sonnet-4.5", "host": "openrouter.ai"}
    assert total(account(usage={"cache_write": 1000}, **call)) == 1000 * 3.75
    assert total(account(usage={"cache_write": 1000, "cache_write_1h": 1000}, **call)) in (None, 1000 * 6)


@pytest.mark.parametrize(
    ("cached", "expected"),
    [(199_000, 1000 * 3 + 199_000 * 0.3 + 100 * 15), (199_001, 1000 * 6 + 199_001 * 0.6 + 100 * 22.5)],
)
def test_long_context_rates_apply_to_the_whole_call_once_all_input_passes_the_threshold(
    account, cached, expected
):
    assert total(account(SONNET, PLAIN | {"cache_read": cached})) == expected


def test_each_iteration_has_a_context_tier_of_its_own(account):
    passes = [
        Iteration(usage=Usage(input=190_000, output=500)),
        Iteration(usage=Usage(input=20_000, output=100)),
    ]
    found = account(SONNET, {"input": 210_000, "output": 600}, iterations=passes)
    assert found["cost"] == micro(input=210_000 * 3, output=600 * 15)


def test_iterations_that_miss_tokens_give_way_to_the_totals(account):
    assert total(account(SONNET, PLAIN, iterations=[Iteration(usage=Usage(input=10))])) == 1000 * 3 + 100 * 15


def test_an_advisor_is_priced_as_its_own_model_and_kept_out_of_the_tokens(account):
    def advised_by(model):
        advice = Iteration(usage=Usage(input=2000, output=300), model=model, in_totals=False)
        return account(SONNET, PLAIN, iterations=[Iteration(usage=Usage(**PLAIN)), advice])

    found = advised_by("claude-opus-4-6")
    assert found["cost"] == micro(input=1000 * 3, output=100 * 15, advisor=2000 * 5 + 300 * 25)
    assert (found["gen_ai.usage.input_tokens"], found["turntrace.usage.advisor.input_tokens"]) == (1000, 2000)
    assert total(advised_by("claude-unheard-of")) is None


@pytest.mark.parametrize(
    ("model", "tier", "expected"),
    [
        ("gpt-5.4", None, 1000 * 2.5 + 100 * 15),
        ("gpt-5.4", "flex", 1000 * 1.25 + 100 * 7.5),
        ("gpt-5.4", "priority", 1000 * 5 + 100 * 30),
        ("gpt-5.4", "batch", 1000 * 1.25 + 100 * 7.5),
        ("gpt-5.4", "scale", None),
        ("gpt-4o", "flex", None),
        (SONNET, "standard", 1000 * 3 + 100 * 15),
        (SONNET, "batch", 1000 * 1.5 + 100 * 7.5),
        (SONNET, "priority", None),
        ("claude-opus-4-8", "fast", 1000 * 10 + 100 * 50),
        ("gemini-2.5-flash", "provisioned_throughput", None),
    ],
)
def test_a_service_tier_has_its_own_rate_or_no_cost(account, model, tier, expected):
    assert total(account(model, PLAIN, service_tier=tier)) == expected


def test_a_priority_request_that_was_served_as_standard_pays_the_standard_rate(account):
    assert total(account("gpt-5.4", PLAIN, parameters={"service_tier": "priority"})) == 1000 * 2.5 + 100 * 15


def test_a_reseller_does_not_inherit_service_tiers(account):
    assert total(account("gpt-5.4", PLAIN, host="shop.openai.azure.com", service_tier="flex")) is None


@pytest.mark.parametrize(
    ("model", "host", "at", "expected"),
    [
        ("o3", "api.openai.com", "2025-06-09T23:59Z", 1000 * 10 + 100 * 40),
        ("o3", "api.openai.com", "2025-06-10T00:00Z", 1000 * 2 + 100 * 8),
        ("deepseek-chat", "api.deepseek.com", "2025-06-01T16:29Z", 1000 * 0.27 + 100 * 1.1),
        ("deepseek-chat", "api.deepseek.com", "2025-06-01T16:30Z", 1000 * 0.135 + 100 * 0.55),
    ],
)
def test_prices_follow_the_date_and_the_time_of_day(account, model, host, at, expected):
    assert total(account(model, PLAIN, host=host, at=at)) == expected


def test_audio_has_its_own_rates(account):
    heard = {"input": 1000, "input_audio": 700, "cache_read": 500, "cache_read_audio": 200, "output": 10}
    found = account("gemini-2.5-flash", heard)
    assert found["cost"] == micro(
        input=300 * 0.3 + 700, input_cached_tokens=300 * 0.03 + 200 * 0.1, output=25
    )
    assert found["turntrace.usage.cache_saving"] == pytest.approx((300 * 0.27 + 200 * 0.9) / 1e6)
    spoken = account("gpt-audio", {"input": 100, "input_audio": 40, "output": 200, "output_audio": 150})
    assert spoken["cost"] == micro(input=60 * 2.5 + 40 * 32, output=50 * 10 + 150 * 64)


def test_reasoning_beside_an_image_is_priced_as_text(account):
    found = account(
        "gemini-3-pro-image-preview", {"input": 10, "output": 1400, "output_image": 1120, "reasoning": 200}
    )
    assert found["cost"] == micro(input=10 * 2, output=1120 * 120 + 80 * 12, output_reasoning_tokens=200 * 12)


def test_server_tools_add_their_fees_or_are_named_as_left_out(account):
    found = account(SONNET, PLAIN | {"server_tools": {"web_searches": 3, "seances": 1, "unused": 0}})
    assert found["cost"] == micro(input=1000 * 3, output=100 * 15, server_tools=3 * 10_000)
    assert found["turntrace.cost.excludes"] == ["seances"]


def test_embeddings_are_priced_by_their_input(account):
    assert total(account("text-embedding-3-small", {"input": 5000})) == 5000 * 0.02


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "gateway.example.test", ""])
@pytest.mark.parametrize(
    ("model", "rate"),
    [
        ("gpt-4o", 2.5),
        ("GPT-4o-mini-2024-07-18", 0.15),
        ("openai/gpt-4o", 2.5),
        ("ft:gpt-4o-mini-2024-07-18:shop::a1", 0.3),
        ("o4-mini", 1.1),
        ("anthropic/claude-sonnet-4.5", 3),
        ("claude-sonnet-4-5@20250929", 3),
        ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", 3.3),
        ("models/gemini-2.5-flash", 0.3),
        ("publishers/google/models/gemini-2.5-flash", 0.3),
        ("llama-3.3-70b-versatile", None),
        ("gpt-oss-120b", None),
        ("openai/gpt-oss-20b", None),
        ("gemma-3-27b-it", None),
        ("deepseek-r1:8b", None),
        ("deepseek-chat", None),
        ("claude-sonnet-4-5-distill-qwen3.gguf", None),
        ("gpt-99", None),
    ],
)
def test_an_unknown_host_is_priced_only_for_models_that_their_makers_host(account, host, model, rate):
    assert total(account(model, {"input": 1000}, host=host)) == (rate and rate * 1000)


BEDROCK = {"host": "bedrock-runtime.us-east-1.amazonaws.com", "api": "anthropic.messages"}
REGIONAL = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"


@pytest.mark.parametrize(
    ("model", "facts", "rate"),
    [
        ("gpt-4o-2024-11-20", {"asked": "prod-east", "host": "shop.openai.azure.com"}, 2.5),
        ("prod-east", {"host": "shop.openai.azure.com"}, None),
        ("smol.gguf", {"asked": "gpt-4o"}, None),
        (None, {"asked": "gpt-4o"}, 2.5),
        ("gpt-4o", {"api": "ollama.chat"}, None),
        (SONNET, BEDROCK | {"asked": REGIONAL}, 3.3),
        (SONNET, BEDROCK | {"asked": REGIONAL.replace("us.", "global.")}, 3),
        (None, BEDROCK | {"asked": f"arn:aws:bedrock:us-east-1:1:inference-profile/{REGIONAL}"}, 3.3),
        (SONNET, {"host": "aiplatform.googleapis.com"}, 3),
        (SONNET, {"host": "us-east5-aiplatform.googleapis.com"}, 3.3),
        (SONNET, {"host": "aiplatform.eu.rep.googleapis.com"}, 3.3),
        ("claude-sonnet-4-20250514", {"host": "us-east5-aiplatform.googleapis.com"}, 3),
        ("gpt-5.4", {"host": "eu.api.openai.com"}, 2.75),
        ("gpt-4o", {"host": "eu.api.openai.com"}, 2.5),
        (SONNET, BEDROCK | {"asked": "arn:aws:bedrock:us-east-1:1:provisioned-model/a1"}, None),
        (SONNET, {"host": "shop.snowflakecomputing.com"}, None),
        ("openai/gpt-oss-120b", {"host": "api.groq.com"}, 0.15),
        ("openai/gpt-oss-120b", {"host": "api.groq.com.example.test"}, None),
        ("openai/gpt-oss-120b", {"host": "", "provider": "groq"}, 0.15),
        ("openai/gpt-oss-120b", {"host": "router.huggingface.co", "path": "/groq/v1/chat/completions"}, 0.15),
        ("gpt-oss-120b", {"host": "", "provider": "openai"}, None),
        (REGIONAL, {"host": "", "provider": "amazon-bedrock"}, 3.3),
        ("gpt-4o" + "x" * 100_000, {}, None),
    ],
    ids=lambda value: str(value)[:40],
)
def test_the_seller_and_the_model_that_served_set_the_price(account, model, facts, rate):
    assert total(account(model, {"input": 1000}, **facts)) == (rate and rate * 1000)


def test_an_attempt_that_a_fallback_replaced_is_priced_as_the_model_that_was_asked(account):
    declined = Iteration(usage=Usage(input=2000, output=300), model="claude-opus-4-6", in_totals=False)
    passes = [declined, Iteration(usage=Usage(**PLAIN))]
    found = account(SONNET, PLAIN, asked="claude-opus-4-6", iterations=passes)
    assert found["cost"] == micro(input=1000 * 3, output=100 * 15, advisor=2000 * 5 + 300 * 25)
