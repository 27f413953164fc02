"""Whatever a reply shows to be billable raises its cost, is named as excluded, or leaves it without one."""

import copy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.wire.samples import encoded
from turntrace import wire
from turntrace.accounting.accountant import Accountant
from turntrace.model.calls import Request
from turntrace.model.exchange import Exchange
from turntrace.records import Generation, Trace
from turntrace.settings.model import Settings
from turntrace.wire.headers import note_headers

TOKENS = 1000


def share(key, modality):
    return {"usageMetadata": {key: [{"modality": modality, "tokenCount": 100}]}}


def grounded(**metadata):
    return {"candidates": [{"groundingMetadata": metadata}]}


def hosted(kind, **fields):
    return {"output": [{"type": f"{kind}_call", **fields}]}


def nova_tool(name):
    return {"output": {"message": {"content": [{"toolUse": {"name": name, "type": "server_tool_use"}}]}}}


# For each format: its host, models, a plain reply, the parts that add a fee, and those that change a rate.
FORMATS = {
    "openai.chat": (
        "api.openai.com",
        ["gpt-4o", "gpt-4o-audio-preview", "gpt-audio", "gpt-5.4"],
        {"usage": {"prompt_tokens": TOKENS, "completion_tokens": TOKENS}},
        [
            {"usage": {"prompt_tokens_details": {"audio_tokens": 100}}},
            {"usage": {"completion_tokens_details": {"audio_tokens": 100}}},
            {"usage": {"completion_tokens_details": {"image_tokens": 100}}},
            {"usage": {"server_tool_use": {"web_search_requests": 2}}},
            {"usage": {"server_tool_use": {"brand_new_requests": 2}}},
            {"choices": [{"message": {"executed_tools": [{"type": "python"}]}}]},
            {"service_tier": "priority"},
        ],
    ),
    "openai.responses": (
        "api.openai.com",
        ["gpt-4o", "gpt-5", "gpt-5.4", "o3-deep-research"],
        {"usage": {"input_tokens": TOKENS, "output_tokens": TOKENS}},
        [
            *map(hosted, ("web_search", "file_search", "image_generation", "code_interpreter", "brand_new")),
            hosted("shell", environment={"type": "container_auto"}),
            {"usage": {"server_side_tool_usage_details": {"x_search_calls": 1}}},
            {"service_tier": "scale"},
        ],
    ),
    "anthropic.messages": (
        "api.anthropic.com",
        ["claude-sonnet-4-5", "claude-opus-4-6", "claude-3-haiku"],
        {"usage": {"input_tokens": TOKENS, "output_tokens": TOKENS}},
        [
            {"usage": {"server_tool_use": {"web_search_requests": 2}}},
            {"usage": {"cache_creation_input_tokens": 100}},
            {"content": [{"type": "server_tool_use", "name": "bash_code_execution"}]},
            {"usage": {"inference_geo": "us"}},
            {"usage": {"speed": "fast"}},
        ],
    ),
    "gemini.generate": (
        "aiplatform.googleapis.com",
        ["gemini-3.1-flash-lite", "gemini-3-flash-preview", "gemini-3.1-flash-live-preview"],
        {"createTime": "2026", "usageMetadata": {"promptTokenCount": TOKENS, "candidatesTokenCount": TOKENS}},
        [
            share("promptTokensDetails", 4),
            *(share("candidatesTokensDetails", each) for each in ("AUDIO", "IMAGE", "VIDEO")),
            grounded(webSearchQueries=["a"], groundingChunks=[{"web": {"title": "Oslo"}}]),
            grounded(imageSearchQueries=["b"], groundingChunks=[{"web": {"title": "Oslo"}}]),
            grounded(groundingChunks=[{"maps": {"title": "Oslo"}}]),
            grounded(groundingChunks=[{"retrievedContext": {}}]),
            {"usageMetadata": {"trafficType": 2}},
        ],
    ),
    "bedrock.converse": (
        "bedrock-runtime.us-east-1.amazonaws.com",
        ["us.amazon.nova-2-lite-v1:0", "us.anthropic.claude-sonnet-4-5-20250929-v1:0"],
        {"usage": {"inputTokens": TOKENS, "outputTokens": TOKENS}},
        [
            *map(nova_tool, ("nova_grounding", "nova_code_interpreter")),
            {"trace": {"guardrail": {"actionReason": "No action."}}},
            {"performanceConfig": {"latency": "optimized"}},
            {"serviceTier": {"type": "priority"}},
        ],
    ),
}


def merged(whole, part):
    if isinstance(whole, dict):
        return whole | {key: merged(whole.get(key), value) for key, value in part.items()}
    return whole + part if isinstance(whole, list) else copy.deepcopy(part)


@pytest.fixture(scope="module")
def bill(tmp_path_factory):
    accountant = Accountant(Settings(directory=tmp_path_factory.mktemp("bill")))

    def of(api, model, body, content=False, headers=None, host=None):
        reader = wire.reply_reader(api, "application/json", 200, content)
        reader.feed([encoded(body | {"model": model, "modelVersion": model})], [0])
        reply, exchange = reader.finish(), Exchange(host=host or FORMATS[api][0])
        note_headers(reply, headers or {})
        accountant.add_to(
            found := {},
            Generation(
                start_ns=1_800_000_000 * 10**9,
                api=api,
                request=Request(model=model),
                reply=reply,
                exchange=exchange,
                trace=Trace(),
            ),
        )
        return found.get("gen_ai.usage.cost"), found.get("turntrace.cost.excludes", [])

    return of


@pytest.mark.parametrize("api", FORMATS)
@settings(max_examples=80, derandomize=True, deadline=None, database=None)
@given(data=st.data(), content=st.booleans())
def test_each_billable_part_is_priced_or_excluded_or_leaves_no_cost(bill, api, data, content):
    _, models, body, parts = FORMATS[api]
    model = data.draw(st.sampled_from(models))
    cost, excludes = bill(api, model, body, content)
    assert cost and not excludes
    for part in data.draw(st.lists(st.sampled_from(parts), min_size=1, max_size=4, unique_by=id)):
        before, (_, its_excludes) = cost, bill(api, model, merged(FORMATS[api][2], part))
        body = merged(body, part)
        cost, excludes = bill(api, model, body, content)
        if cost is None:
            return
        assert cost > before or (its_excludes and set(its_excludes) <= set(excludes)), (part, excludes)


@pytest.mark.parametrize(
    ("tokens", "searches", "cost", "excludes"),
    [
        (400_000, 10, 1.2 + 0.1, ["long_context"]),  # About 36,000 a pass.
        (100_000, 10, 0.3 + 0.1, []),
        (600_000, 1, 3.6 + 0.01, []),
        (400_000, 0, 2.4, []),
    ],
)
def test_the_long_context_rate_is_judged_on_a_pass_of_a_search_loop(bill, tokens, searches, cost, excludes):
    usage = {"input_tokens": tokens, "output_tokens": 0, "server_tool_use": {"web_search_requests": searches}}
    assert bill("anthropic.messages", "claude-sonnet-4-5", {"usage": usage}) == (
        pytest.approx(cost),
        excludes,
    )


@pytest.mark.parametrize(
    ("model", "tool", "fee"),
    [
        ("gpt-4o", "web_search_preview", 0.025),
        ("gpt-4o", "web_search", 0.01),
        ("gpt-5", "web_search_preview", 0.01),
    ],
)
def test_the_search_fee_depends_on_the_tool_and_the_model(bill, model, tool, fee):
    api, body = "openai.responses", FORMATS["openai.responses"][2] | {"tools": [{"type": tool}]}
    assert bill(api, model, body | hosted("web_search"))[0] == pytest.approx(bill(api, model, body)[0] + fee)


def test_a_fee_that_goes_with_the_model_or_the_region_is_excluded(bill):
    assert bill("openai.chat", "gpt-4o-search-preview", FORMATS["openai.chat"][2])[1] == ["web_searches"]
    cited = {"choices": [{"message": {"annotations": [{"type": "url_citation"}]}}]}
    assert bill("openai.chat", "gpt-4o", FORMATS["openai.chat"][2] | cited)[1] == ["grounding"]
    api, host = "gemini.generate", "europe-west4-aiplatform.googleapis.com"
    assert bill(api, "gemini-3.5-flash", FORMATS[api][2], host=host)[1] == ["regional_uplift"]
    assert bill(api, "gemini-2.5-flash", FORMATS[api][2], host=host)[1] == []


@pytest.mark.parametrize(
    ("headers", "cost"),
    [
        ({"X-LiteLLM-Response-Cost": "4.2e-05"}, 0.000042),
        *(({"x-litellm-response-cost": odd}, 0.0125) for odd in ("0", "None", "nan", "-1", "")),
        ({"cf-aig-cache-status": "HIT"}, None),
        ({"Helicone-Cache": "HIT"}, None),
        ({"x-portkey-cache-status": "SEMANTIC HIT"}, None),
        ({"x-litellm-cache-key": "a1"}, None),
        ({"cf-aig-cache-status": "MISS", "cache-control": "no-cache", "x-prompt-cache": "hit"}, 0.0125),
        ({"X-Amzn-Bedrock-Service-Tier": "reserved"}, None),
        ({"x-amzn-bedrock-performanceconfig-latency": "standard"}, 0.0125),
    ],
)
def test_what_a_header_says_comes_before_the_list_price(bill, headers, cost):
    found, _ = bill("openai.chat", "gpt-4o", FORMATS["openai.chat"][2], headers=headers)
    assert found == (cost and pytest.approx(cost))
