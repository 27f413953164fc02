"""Each provider's way of counting, turned into disjoint buckets."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.wire.samples import ANTHROPIC, CHAT, GEMINI, RESPONSES, encoded
from turntrace import wire
from turntrace.model.calls import Iteration, Request, Usage

counts = st.integers(0, 1000)


def total(usage):
    buckets = (usage.input, usage.cache_read, usage.cache_write, usage.output)
    assert min(buckets) >= 0 and 0 <= usage.reasoning <= usage.output
    return sum(buckets)


def chat(**usage):
    return CHAT.read_plain({"usage": {"prompt_tokens": 100, "completion_tokens": 20, **usage}})


@given(prompt=counts, completion=counts, hidden=counts, read=counts, written=counts, reasoning=counts)
def test_openai_buckets_add_up_to_the_total_whatever_the_details_say(
    prompt, completion, hidden, read, written, reasoning
):
    reply = chat(
        prompt_tokens=prompt + 1,
        completion_tokens=completion,
        total_tokens=prompt + 1 + completion + hidden,
        prompt_tokens_details={"cached_tokens": read, "cache_write_tokens": written},
        completion_tokens_details={"reasoning_tokens": reasoning},
    )
    assert total(reply.usage) == prompt + 1 + completion + hidden


@given(prompt=st.integers(1, 1000), tools=counts, cached=counts, answer=counts, thoughts=counts)
def test_gemini_buckets_add_up_to_the_total(prompt, tools, cached, answer, thoughts):
    stated = {
        "promptTokenCount": prompt,
        "toolUsePromptTokenCount": tools,
        "cachedContentTokenCount": cached,
        "candidatesTokenCount": answer,
        "thoughtsTokenCount": thoughts,
        "totalTokenCount": prompt + tools + answer + thoughts,
    }
    assert total(GEMINI.read_plain({"usageMetadata": stated}).usage) == stated["totalTokenCount"]


@pytest.mark.parametrize(
    ("stated", "expected"),
    [
        ({"prompt_cache_hit_tokens": 60}, Usage(input=40, cache_read=60, output=20)),
        ({"num_cached_tokens": 60}, Usage(input=40, cache_read=60, output=20)),
        ({"total_tokens": 150}, Usage(input=100, output=50, reasoning=30)),
        (
            {"total_tokens": 150, "completion_tokens_details": {"reasoning_tokens": 30}},
            Usage(input=100, output=50, reasoning=30),
        ),
        ({"total_tokens": 620, "cache_read_input_tokens": 500}, Usage(input=100, cache_read=500, output=20)),
        ({"prompt_tokens_details": {"cached_tokens": 161}}, Usage(cache_read=100, output=20)),
        (
            {"prompt_tokens_details": {"cached_tokens": 90, "cache_write_tokens": 90}},
            Usage(input=10, cache_write=90, output=20),
        ),
        (
            {
                "prompt_tokens_details": {"audio_tokens": 70},
                "completion_tokens_details": {"audio_tokens": 15},
            },
            Usage(input=100, output=20, input_audio=70, output_audio=15),
        ),
        ({"prompt_token_details": {"cached_tokens": 60}}, Usage(input=40, cache_read=60, output=20)),
        ({"total_tokens": 120, "cache_read_input_tokens": 500}, Usage(input=100, cache_read=500, output=20)),
        (
            {"total_tokens": 120, "cache_read_input_tokens": 90, "cache_creation_input_tokens": 500},
            Usage(input=10, cache_read=90, cache_write=500, output=20),
        ),
        (
            {
                "input_tokens_details": {
                    "cache_write_tokens": 90,
                    "cache_write_tokens_details": {"ttl_12h_tokens": 60, "ttl_30m_tokens": 30},
                }
            },
            Usage(input=10, cache_write=90, cache_write_1h=60, output=20),
        ),
        ({"prompt_tokens": "100", "completion_tokens": 20.0}, Usage(input=100, output=20)),
        ({"prompt_tokens": None, "completion_tokens": None}, None),
    ],
)
def test_chat_dialects(stated, expected):
    assert chat(**stated).usage == expected


@pytest.mark.parametrize(
    ("stated", "cost"),
    [
        ({"cost": 0.25, "cost_details": {"upstream_inference_cost": 0.2}}, 0.25),
        ({"cost": 0.25, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.5}}, 0.75),
        ({"cost": 0}, 0),
        ({"cost": {"total_cost": 0.5}}, 0.5),
        ({"cost_in_usd_ticks": 5 * 10**9}, 0.5),
        ({"cost_in_usd_ticks": 0}, None),
        ({"cost": -1}, None),
    ],
)
def test_a_reported_cost(stated, cost):
    assert chat(**stated).cost == cost
    assert ANTHROPIC.read_plain({"usage": {"input_tokens": 1, **stated}}).cost == cost


def test_groq_puts_a_streams_usage_in_its_own_field():
    last = {"choices": [], "x_groq": {"usage": CHAT.body["usage"]}}
    assert CHAT.read(CHAT.chunks([*CHAT.events[:-1], last])).usage == CHAT.usage


def test_the_zeros_of_an_unfinished_stream_are_not_usage():
    zeros = {"usage": {"prompt_tokens": 0, "completion_tokens": 0}}
    events = [event | zeros for event in CHAT.events[:-1]]
    assert CHAT.read(CHAT.chunks(events)[:3]).usage is None
    assert CHAT.read(CHAT.chunks([*events, CHAT.events[-1]])).usage == CHAT.usage


def test_compaction_is_added_and_an_advisor_stands_apart():
    passes = [
        {"type": "compaction", "input_tokens": 5000, "output_tokens": 100},
        {"type": "advisor_message", "model": "wiser", "input_tokens": 300, "output_tokens": 30},
        {"type": "message", "input_tokens": 200, "output_tokens": 8},
    ]
    reply = ANTHROPIC.read_plain({"usage": {"input_tokens": 200, "output_tokens": 8, "iterations": passes}})
    assert reply.usage == Usage(input=5200, output=108)
    assert reply.iterations == [
        Iteration(usage=Usage(input=5000, output=100)),
        Iteration(usage=Usage(input=300, output=30), model="wiser", in_totals=False),
        Iteration(usage=Usage(input=200, output=8)),
    ]


@pytest.mark.parametrize(
    ("last", "expected"),
    [
        ({"input_tokens": 900, "cache_read_input_tokens": 0}, (900, 0, 10)),
        ({"input_tokens": None, "cache_read_input_tokens": None}, (30, 60, 10)),
        ({"input_tokens": 0, "cache_read_input_tokens": 0, "cache_creation_input_tokens": 0}, (30, 60, 10)),
    ],
)
def test_anthropics_last_counts_replace_the_first(last, expected):
    events = [*ANTHROPIC.events[:-2], {"type": "message_delta", "usage": {"output_tokens": 20, **last}}]
    usage = ANTHROPIC.read(ANTHROPIC.chunks(events)).usage
    assert (usage.input, usage.cache_read, usage.cache_write, usage.output) == (*expected, 20)


@pytest.mark.parametrize(
    ("sample", "body", "tier"),
    [
        (CHAT, {"service_tier": "priority"}, "priority"),
        (CHAT, {"service_tier": "default"}, None),
        (RESPONSES, {"service_tier": "flex"}, "flex"),
        (ANTHROPIC, {"usage": {"input_tokens": 1, "service_tier": "standard", "speed": "fast"}}, "fast"),
        (GEMINI, {"usageMetadata": {"promptTokenCount": 1, "trafficType": "ON_DEMAND_FLEX"}}, "flex"),
        (GEMINI, {"usageMetadata": {"promptTokenCount": 1, "trafficType": "TRAFFIC_TYPE_UNSPECIFIED"}}, None),
    ],
)
def test_the_tier_that_served(sample, body, tier):
    assert sample.read_plain(body).service_tier == tier


def test_only_server_tools_with_a_fee_are_counted():
    searches = [{"type": "web_search_call", "action": {"type": kind}} for kind in ("search", "open_page")]
    reply = RESPONSES.read_plain(RESPONSES.body | {"output": [*searches, {"type": "file_search_call"}]})
    assert (reply.usage.server_tools, reply.tool_calls) == ({"web_searches": 1, "storage_searches": 1}, [])

    usage = {"input_tokens": 1, "server_tool_use": {"web_search_requests": 2, "web_fetch_requests": 3}}
    assert ANTHROPIC.read_plain({"usage": usage}).usage.server_tools == {"web_searches": 2}

    grounded = GEMINI.body | {"candidates": [{"groundingMetadata": {"webSearchQueries": ["a", "b"]}}]}
    for model, fees in ("gemini-2.5-flash", 1), ("gemini-3-pro", 2):
        assert GEMINI.read_plain(grounded | {"modelVersion": model}).usage.server_tools == {
            "web_searches": fees
        }


def test_geminis_audio_is_told_from_its_text():
    stated = {
        "promptTokenCount": 100,
        "totalTokenCount": 100,
        "cachedContentTokenCount": 50,
        "promptTokensDetails": [
            {"modality": "AUDIO", "tokenCount": 70},
            {"modality": "TEXT", "tokenCount": 30},
        ],
        "cacheTokensDetails": [{"modality": "AUDIO", "tokenCount": 40}],
    }
    expected = Usage(input=50, cache_read=50, input_audio=30, cache_read_audio=40)
    assert GEMINI.read_plain({"usageMetadata": stated}).usage == expected


@pytest.mark.parametrize(
    ("api", "body"),
    [
        (
            "openai.embeddings",
            {"data": [{"embedding": [0.5]}], "usage": {"prompt_tokens": 7, "total_tokens": 7}},
        ),
        ("openai.embeddings", {"usage": {"total_tokens": 7}}),
        ("gemini.embed", {"predictions": [{"embeddings": {"statistics": {"token_count": 7.0}}}]}),
        ("gemini.embed", {"embeddings": [{"values": [0.5]}], "usageMetadata": {"promptTokenCount": 7}}),
        ("ollama.embed", {"model": "nomic", "embeddings": [[0.5]], "prompt_eval_count": 7}),
    ],
)
def test_embeddings_count_their_input_and_keep_no_vectors(api, body):
    reader = wire.reply_reader(api, "application/json", 200, True, Request(operation="embeddings"))
    reader.feed([encoded(body)], [0])
    reply = reader.finish()
    assert (reply.usage, reply.complete, reply.raw) == (Usage(input=7), True, None)


@pytest.mark.parametrize(("category", "billed"), [("cyber", []), ("bio", [True]), ("brand_new", [None])])
def test_a_stream_that_falls_back_belongs_to_the_model_that_answered(category, billed):
    served = {"input_tokens": 400, "output_tokens": 20}
    passes = [
        {"type": "message", "model": "silent", "input_tokens": 500, "output_tokens": 0},
        {"type": "message", "model": "halting", "input_tokens": 500, "output_tokens": 7},
        {"type": "fallback_message", "model": "willing", **served},
    ]
    last = {"type": "message_delta", "usage": served | {"iterations": passes}}
    block = {"type": "fallback", "trigger": {"type": "refusal", "category": category}}
    hop = {"type": "content_block_start", "index": 9, "content_block": block}
    reply = ANTHROPIC.read(ANTHROPIC.chunks([ANTHROPIC.events[0], hop, *ANTHROPIC.events[1:-2], last]))
    assert (reply.model, reply.usage.input, reply.usage.output) == ("willing", 400, 20)
    assert reply.iterations == [
        *(Iteration(usage=Usage(input=500), model="silent", in_totals=False, billed=each) for each in billed),
        Iteration(usage=Usage(input=500, output=7), model="halting", in_totals=False),
        Iteration(usage=Usage(input=400, output=20)),
    ]
