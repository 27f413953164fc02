"""The request settings that OpenAI's formats have in common."""

from turntrace.model.calls import AttributeValue, ForcedTool, first_given
from turntrace.wire.decoding import Count, Number, Shape, Whole, Word
from turntrace.wire.normalize import Sampling, model_at, parameters
from turntrace.wire.output_types import output_type


class _Reasoning(Shape):
    effort: Word = None


class _Format(Shape):
    type: Word = None
    format: "_Format | None" = None


class _StreamOptions(Shape):
    include_usage: bool | None = None


class Metadata(Shape):
    user_id: str | int | None = None

    def user(self) -> str | None:
        return None if self.user_id is None else str(self.user_id)


class ToolChoice(Shape):
    type: str | None = None
    name: str | None = None
    mode: str | None = None  # Of `allowed_tools`


def forced_by(choice: ToolChoice | str | None) -> ForcedTool | None:
    """Read a `tool_choice`, in OpenAI's words or Anthropic's."""
    if isinstance(choice, ToolChoice):
        if choice.name or choice.type in ("function", "custom"):
            return "named"
        choice = choice.mode or choice.type
    return "any" if choice in ("required", "any") else None


class Options(Sampling):
    model: str | None = None
    stream: bool | None = None
    stream_options: _StreamOptions | None = None
    frequency_penalty: Number = None
    presence_penalty: Number = None
    max_tokens: Count = None
    max_completion_tokens: Count = None
    max_output_tokens: Count = None
    seed: Whole = None
    n: Count = None
    reasoning: _Reasoning | None = None
    reasoning_effort: Word = None
    service_tier: Word = None
    response_format: _Format | None = None
    text: _Format | None = None  # Responses
    modalities: list[str] | None = None
    stop: list[str] | str | None = None
    tool_choice: ToolChoice | str | None = None
    user: str | None = None
    safety_identifier: str | None = None
    metadata: Metadata | None = None

    def end_user(self) -> str | None:
        return self.user or self.safety_identifier or (self.metadata.user() if self.metadata else None)

    def model_at(self, path: str) -> str | None:
        return self.model or model_at(path)

    def asks_for_usage(self) -> bool:
        return not self.stream or bool(self.stream_options and self.stream_options.include_usage)

    def output_type(self) -> str | None:
        wanted = self.response_format or (self.text and self.text.format)
        return output_type(wanted.type if wanted else None, self.modalities)

    def stop_sequences(self) -> list[str] | None:
        return [self.stop] if isinstance(self.stop, str) else self.stop

    def parameters(self) -> dict[str, AttributeValue]:
        return parameters(
            {
                "temperature": self.temperature,
                "top_p": self.top_p,
                "top_k": self.top_k,
                "frequency_penalty": self.frequency_penalty,
                "presence_penalty": self.presence_penalty,
                "max_tokens": first_given(
                    self.max_completion_tokens, self.max_output_tokens, self.max_tokens
                ),
                "seed": self.seed,
                "choice.count": None if self.n == 1 else self.n,
                "reasoning.level": self.reasoning.effort if self.reasoning else self.reasoning_effort,
                "service_tier": self.service_tier,
            }
        )
