"""The request settings that OpenAI's formats have in common."""

from turntrace.wire.decoding import Count, Number, Shape, Word
from turntrace.wire.requests import CommonBody, output_type


class _Reasoning(Shape):
    effort: Word = None


class _Format(Shape):
    type: Word = None
    format: "_Format | None" = None


class _StreamOptions(Shape):
    include_usage: bool | None = None


class Options(CommonBody):
    stream_options: _StreamOptions | None = None
    frequency_penalty: Number = None
    presence_penalty: Number = None
    max_output_tokens: Count = None
    max_completion_tokens: Count = None
    reasoning_effort: Word = None
    reasoning: _Reasoning | None = None
    response_format: _Format | None = None
    text: _Format | None = None  # Responses
    modalities: list[str] | None = None

    def asks_for_usage(self) -> bool:
        return not self.stream or bool(self.stream_options and self.stream_options.include_usage)

    def output_type(self) -> str | None:
        wanted = self.response_format or (self.text and self.text.format)
        return output_type(wanted.type if wanted else None, self.modalities)
