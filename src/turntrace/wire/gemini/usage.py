"""Gemini's usage: the prompt count includes the cache, and thoughts stand beside the answer."""

from turntrace.model.calls import Usage, possible_count, unstated
from turntrace.wire.decoding import CamelShape, Count, Tokens, Word
from turntrace.wire.normalize import clamped, input_and_output


class Share(CamelShape):
    modality: str | None = None
    token_count: Count = None


class Counts(CamelShape):
    prompt_token_count: Tokens = None
    tool_use_prompt_token_count: Count = None
    cached_content_token_count: Count = None
    candidates_token_count: Tokens = None
    thoughts_token_count: Count = None
    total_token_count: Count = None
    prompt_tokens_details: list[Share] | None = None
    cache_tokens_details: list[Share] | None = None
    candidates_tokens_details: list[Share] | None = None
    service_tier: Word = None
    traffic_type: Word = None  # Vertex's tier

    def has_counts(self) -> bool:
        """Vertex sends the tier alone until the last event."""
        return self.prompt_token_count is not None or self.total_token_count is not None

    def usage(self) -> Usage:
        tools, thoughts = self.tool_use_prompt_token_count or 0, self.thoughts_token_count or 0
        total = possible_count(self.total_token_count)
        rest = total and total - tools - thoughts
        given, answer = input_and_output(self.prompt_token_count, self.candidates_token_count, rest)
        if self.candidates_token_count is None and given and given == rest:
            answer = 0  # Google leaves out a count of zero.
        unknown = unstated(given, answer)
        prompt, answer = (given or 0) + tools, answer or 0
        read = min(self.cached_content_token_count or 0, prompt)
        # Some models and gateways count thoughts inside the answer, which only the total shows.
        inside = thoughts <= answer and total == prompt + answer
        cached_audio = _share(self.cache_tokens_details, "AUDIO")
        return clamped(
            Usage(
                input=prompt - read,
                cache_read=read,
                output=answer if inside else answer + thoughts,
                reasoning=thoughts,
                input_audio=max(0, _share(self.prompt_tokens_details, "AUDIO") - cached_audio),
                cache_read_audio=cached_audio,
                output_audio=_share(self.candidates_tokens_details, "AUDIO"),
                output_image=_share(self.candidates_tokens_details, "IMAGE"),
                unstated=unknown,
            )
        )


def _share(shares: list[Share] | None, modality: str) -> int:
    return sum(share.token_count or 0 for share in shares or () if share.modality == modality)
