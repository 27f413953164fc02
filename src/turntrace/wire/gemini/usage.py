"""Gemini's usage: the prompt count includes the cache, and thoughts stand beside the answer."""

from turntrace.calls import Usage
from turntrace.wire.decoding import CamelShape, Count, Word
from turntrace.wire.neutral import settled


class Share(CamelShape):
    modality: str | None = None
    token_count: Count = None


class Counts(CamelShape):
    prompt_token_count: Count = None
    tool_use_prompt_token_count: Count = None
    cached_content_token_count: Count = None
    candidates_token_count: Count = None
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
        prompt = (self.prompt_token_count or 0) + (self.tool_use_prompt_token_count or 0)
        read = min(self.cached_content_token_count or 0, prompt)
        answer, thoughts = self.candidates_token_count or 0, self.thoughts_token_count or 0
        # Some models and gateways count thoughts inside the answer, which only the total shows.
        inside = thoughts <= answer and self.total_token_count == prompt + answer
        cached_audio = _share(self.cache_tokens_details, "AUDIO")
        return settled(
            Usage(
                input=prompt - read,
                cache_read=read,
                output=answer if inside else answer + thoughts,
                reasoning=thoughts,
                input_audio=max(0, _share(self.prompt_tokens_details, "AUDIO") - cached_audio),
                cache_read_audio=cached_audio,
                output_audio=_share(self.candidates_tokens_details, "AUDIO"),
                output_image=_share(self.candidates_tokens_details, "IMAGE"),
            )
        )


def _share(shares: list[Share] | None, modality: str) -> int:
    return sum(share.token_count or 0 for share in shares or () if share.modality == modality)
