"""Usage as OpenAI and its imitators state it: inclusive counts, under either API's names."""

from typing import Any

from turntrace.model.calls import Reply, Usage, first_given, possible_count, unstated
from turntrace.wire.charges import Charged, tool_fees
from turntrace.wire.decoding import Count, Number, Shape, Tokens, Word
from turntrace.wire.normalize import clamped, input_and_output, tier_of


class _Lifetimes(Shape):
    ephemeral_1h_input_tokens: Count = None
    ttl_12h_tokens: Count = None


class Details(Shape):
    cached_tokens: Count = None
    cached_tokens_details: "Details | None" = None  # Realtime
    cache_write_tokens: Count = None
    cache_write_tokens_details: _Lifetimes | None = None
    cache_creation_tokens: Count = None  # LiteLLM's proxy
    cache_creation_token_details: _Lifetimes | None = None  # LiteLLM's proxy
    cache_creation_input_tokens: Count = None  # Alibaba
    reasoning_tokens: Count = None
    audio_tokens: Count = None
    image_tokens: Count = None
    video_tokens: Count = None


class Counts(Charged):
    prompt_tokens: Tokens = None
    input_tokens: Tokens = None
    completion_tokens: Tokens = None
    output_tokens: Tokens = None
    total_tokens: Count = None
    prompt_tokens_details: Details | None = None
    prompt_token_details: Details | None = None  # Mistral
    input_tokens_details: Details | None = None
    completion_tokens_details: Details | None = None
    output_tokens_details: Details | None = None
    input_token_details: Details | None = None  # Realtime and transcriptions, as is the next.
    output_token_details: Details | None = None
    prompt_cache_hit_tokens: Count = None  # DeepSeek
    num_cached_tokens: Count = None  # Mistral
    cached_tokens: Count = None  # Moonshot, Together
    cache_read_input_tokens: Count = None  # Gateways in front of Claude
    cache_creation_input_tokens: Count = None
    cache_creation: _Lifetimes | None = None
    reasoning_tokens: Count = None  # SGLang
    service_tier: Word = None
    server_tool_use: dict[str, Any] | None = None
    server_tool_use_details: dict[str, Any] | None = None
    server_side_tool_usage_details: dict[str, Any] | None = None
    num_search_queries: Count = None  # Perplexity
    citation_tokens: Count = None
    num_sources_used: Count = None  # xAI
    prompt_audio_seconds: Number = None  # Mistral


_NO_DETAILS = Details()


def note_usage(reply: Reply, counts: Counts | None) -> None:
    if counts is not None:
        sent = counts.prompt_tokens_details or counts.input_tokens_details or counts.prompt_token_details
        sent = sent or counts.input_token_details or _NO_DETAILS
        reply.usage, reply.cost = _usage(counts, sent) or reply.usage, counts.charge()
        reply.service_tier = reply.service_tier or tier_of(counts.service_tier)
        reply.states_cache |= sent.cached_tokens is not None


def _usage(counts: Counts, sent: Details) -> Usage | None:
    # Gateways give both APIs' names, with zeros under those that they do not use.
    stated = (
        first_given(counts.prompt_tokens or None, counts.input_tokens, counts.prompt_tokens),
        first_given(counts.completion_tokens or None, counts.output_tokens, counts.completion_tokens),
    )
    total = possible_count(counts.total_tokens) or 0
    prompt, output = input_and_output(*stated, total)
    if prompt is output is None:
        return None
    unknown = unstated(prompt, output)
    prompt, output = prompt or 0, output or 0
    made = counts.completion_tokens_details or counts.output_tokens_details or counts.output_token_details
    made = made or _NO_DETAILS
    reasoning = made.reasoning_tokens or counts.reasoning_tokens or 0
    read = (
        sent.cached_tokens
        or counts.prompt_cache_hit_tokens
        or counts.num_cached_tokens
        or counts.cached_tokens
        or counts.cache_read_input_tokens
        or 0
    )
    written = (
        sent.cache_write_tokens
        or sent.cache_creation_tokens
        or sent.cache_creation_input_tokens
        or counts.cache_creation_input_tokens
        or 0
    )
    surplus = 0 if unknown else total - prompt - output
    if surplus > 0 and surplus == read + written != reasoning:
        prompt += surplus  # Counted Anthropic's way, beside the prompt.
    elif surplus > 0 and surplus == sent.audio_tokens != reasoning:
        prompt += surplus  # Mistral counts audio beside the prompt.
    elif surplus > 0:
        # xAI leaves reasoning out of the completion; Gemini shows it only in the total.
        output, reasoning = output + surplus, reasoning or surplus
    elif counts.cache_read_input_tokens or counts.cache_creation_input_tokens:
        # Some gateways leave Claude's cache out of the total too, which shows when it exceeds the prompt.
        if read > prompt:
            prompt += read + written
        elif read + written > prompt and read != written:
            prompt += written
    if read + written > prompt:  # The same tokens are given as both, or more than were sent.
        written = min(written, prompt)
        read = 0 if read == written else min(read, prompt - written)
    lifetimes = sent.cache_write_tokens_details or sent.cache_creation_token_details or counts.cache_creation
    for_an_hour = lifetimes and (lifetimes.ephemeral_1h_input_tokens or lifetimes.ttl_12h_tokens)
    tools = counts.server_tool_use or counts.server_tool_use_details or counts.server_side_tool_usage_details
    if not tools and (counts.num_search_queries or counts.citation_tokens or counts.num_sources_used):
        tools = {
            "web_search": counts.num_search_queries,
            "citation_tokens": counts.citation_tokens,
            "search_sources": counts.num_sources_used,
        }
    seconds = counts.prompt_audio_seconds
    usage = Usage(
        input=prompt - read - written,
        cache_read=read,
        cache_write=written,
        output=output,
        cache_write_1h=for_an_hour or 0,
        reasoning=reasoning,
        input_audio=sent.audio_tokens or 0,
        input_image=sent.image_tokens or 0,
        input_video=sent.video_tokens or 0,
        output_audio=made.audio_tokens or 0,
        output_image=made.image_tokens or 0,
        output_video=made.video_tokens or 0,
        quantities={"input_audio_seconds": seconds} if seconds and seconds > 0 else None,
        server_tools=tool_fees(tools),
        unstated=unknown,
    )
    if cached := sent.cached_tokens_details:  # Each modality's count includes its cached part.
        usage.cache_read_audio, usage.cache_read_image = cached.audio_tokens or 0, cached.image_tokens or 0
        usage.input_audio = max(0, usage.input_audio - usage.cache_read_audio)
        usage.input_image = max(0, usage.input_image - usage.cache_read_image)
    return clamped(usage)
