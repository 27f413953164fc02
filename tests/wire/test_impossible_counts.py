"""Counts that a server leaves out, or fills with a stand-in, stay unknown in every format."""

import pytest

from tests.wire.samples import encoded
from turntrace import wire
from turntrace.agents.reading import usage_of
from turntrace.pi.replies import reply_with

# Where each format puts its counts, and its names for the input, the output and the total.
FORMATS = {
    "openai.chat": ("usage", "prompt_tokens", "completion_tokens", "total_tokens"),
    "openai.completions": ("usage", "prompt_tokens", "completion_tokens", "total_tokens"),
    "openai.responses": ("usage", "input_tokens", "output_tokens", "total_tokens"),
    "anthropic.messages": ("usage", "input_tokens", "output_tokens", "total_tokens"),
    "gemini.generate": ("usageMetadata", "promptTokenCount", "candidatesTokenCount", "totalTokenCount"),
    "gemini.interactions": ("usage", "total_input_tokens", "total_output_tokens", "total_tokens"),
    "bedrock.converse": ("usage", "inputTokens", "outputTokens", "totalTokens"),
    "ollama.chat": (None, "prompt_eval_count", "eval_count", "total"),
}
CASES = [
    ((10, 5, 15), (10, 5)),
    ((10, 0, 10), (10, 0)),
    ((10, 5, -1), (10, 5)),
    ((10, 5, 2**32 - 1), (10, 5)),
    ((None, None, 1000), None),
    ((-1, -1, -1), None),
    ((-1, 5, 4), (None, 5)),
    ((0, 5, 5), (None, 5)),
    ((2**32 - 1, 5, 2**32 + 4), (None, 5)),
    ((10, -1, 9), (10, None)),
    ((10, -1, 10), (10, None)),
    ((10, 2**31 - 1, None), (10, None)),
    ((10, None, None), (10, None)),
]


def known(usage):
    return usage and tuple(None if n in usage.unstated else getattr(usage, n) for n in ("input", "output"))


def read(api, body):
    reader = wire.reply_reader(api, "application/json", 200, False)
    reader.feed([encoded({"model": "m", "done": True, **body})], [1])
    return reader.finish().usage


def read_counts(api, counts):
    place, *names = FORMATS[api]
    stated = {name: count for name, count in zip(names, counts, strict=True) if count is not None}
    return read(api, {place: stated} if place else stated)


@pytest.mark.parametrize("api", FORMATS)
def test_only_possible_counts_are_kept(api):
    assert [(counts, known(read_counts(api, counts))) for counts, _ in CASES] == CASES


WITH_A_TOTAL = ["openai.chat", "openai.responses", "gemini.generate", "bedrock.converse"]


@pytest.mark.parametrize("api", WITH_A_TOTAL)
def test_zeros_count_only_if_the_total_agrees(api):
    assert (known(read_counts(api, (0, 0, 0))), known(read_counts(api, (0, 0, 1000)))) == ((0, 0), None)


@pytest.mark.parametrize("api", WITH_A_TOTAL)
@pytest.mark.parametrize("counts", [(10, None, 15), (None, 5, 15)])
def test_one_missing_count_follows_from_the_total(api, counts):
    usage = read_counts(api, counts)
    assert (known(usage), usage.reasoning) == ((10, 5), 0)


def test_an_embeddings_total_is_its_input():
    assert known(read("openai.embeddings", {"usage": {"total_tokens": 7}})) == (7, 0)
    assert known(read("gemini.embed", {"usageMetadata": {"totalTokenCount": 7}})) == (7, 0)


def test_an_sdks_own_counts_follow_the_same_rule():
    for (given, output, _), expected in CASES:
        if given is not None and output is not None:
            assert known(usage_of(given, output)) == expected
            assert known(reply_with({"input": given, "output": output}).usage) == expected
