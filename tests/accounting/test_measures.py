"""Calls that are billed by something other than text tokens."""

import pytest

OPENAI, MISTRAL = {"host": "api.openai.com"}, {"host": "api.mistral.ai"}
BEDROCK = {"host": "bedrock-runtime.us-east-1.amazonaws.com"}


def measured(**quantities):
    return {"quantities": quantities, "unstated": ("input", "output")}


@pytest.mark.parametrize(
    ("model", "where", "usage", "cost"),
    [
        ("whisper-1", OPENAI, measured(input_audio_seconds=90), 0.009),
        ("tts-1", OPENAI, measured(input_characters=2000), 0.03),
        ("mistral-ocr-2503", MISTRAL, measured(input_document_pages=4), 0.004),
        ("gpt-4o-mini-tts", OPENAI, measured(input_characters=2000), None),  # Billed by the token.
        ("whisper-1", OPENAI, {"input": 10, "output": 10}, None),
        (
            "gpt-image-1",
            OPENAI,
            {"input": 300, "input_image": 200, "output": 1000, "output_image": 1000}
            | {"quantities": {"output_images": 1}},
            (100 * 5 + 200 * 10 + 1000 * 40) / 1e6,
        ),
        (
            "voxtral-small-2507",
            MISTRAL,
            {"input": 1375, "input_audio": 375, "output": 0, "quantities": {"input_audio_seconds": 30}},
            1000 * 0.1 / 1e6 + 0.002,
        ),
        ("gpt-4o-audio-preview", OPENAI, {"input": 64, "input_audio": 44, "output": 9}, None),
        ("gpt-4o", OPENAI, {"input": 64, "output": 9, "output_image": 5}, None),
        ("gemini-3.5-flash", {}, {"input": 1000, "input_audio": 900}, 0.0015),
        ("us.amazon.nova-lite-v1:0", BEDROCK, {"input": 1000, "cache_write": 5000}, 0.00006),
        ("meta.llama3-8b-instruct-v1:0", BEDROCK, {"input": 1000, "cache_read": 5000}, None),
    ],
)
def test_each_measure_has_its_own_rate_or_the_call_has_no_cost(account, model, where, usage, cost):
    found = account(model, usage, **where)
    assert found.get("gen_ai.usage.cost") == (cost and pytest.approx(cost))
    assert "turntrace.cost.excludes" not in found
    for unit, amount in usage.get("quantities", {}).items():
        assert found[f"turntrace.usage.{unit}"] == amount


def test_own_prices_may_be_by_the_image_alone(books, tmp_path):
    (prices := tmp_path / "prices.toml").write_text("[painter]\noutput_images_per_image = 0.04\n")
    found = books(prices=prices)("painter", measured(output_images=3, input_characters=20))
    assert found["cost"] == pytest.approx({"input": 0, "output": 0.12, "total": 0.12})
    assert found["turntrace.cost.excludes"] == ["input_characters"]
    assert found["usage"] is None
