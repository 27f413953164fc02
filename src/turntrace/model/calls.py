"""What a model call asked for and got back, in no provider's terms."""

from typing import Literal, TypeVar

from msgspec import Struct

from turntrace.model.fingerprint import Fingerprint
from turntrace.model.messages import Message, Prompt, ToolCall, ToolResult

AttributeValue = str | bool | int | float | list[str]
Value = TypeVar("Value")
# How a request makes the model call a tool: by naming one, or by demanding any of those on offer.
ForcedTool = Literal["named", "any"]

# The operations that continue a conversation. Any other is given material from anywhere in the app.
CONVERSING = frozenset({"chat", "text_completion", "generate_content"})

# No call has more. A larger count is a stand-in for "unknown", such as -1 stored without its sign.
MAX_CALL_TOKENS = 10**9


class Usage(Struct, kw_only=True):
    """`input`, `cache_read`, `cache_write` and `output` are disjoint, and add up to the call's total."""

    input: int = 0
    cache_read: int = 0
    cache_write: int = 0
    output: int = 0
    cache_write_1h: int = 0  # Part of cache_write.
    reasoning: int = 0  # Part of output.
    input_audio: int = 0  # Part of input, as are the next two.
    input_image: int = 0
    input_video: int = 0
    cache_read_audio: int = 0  # Part of cache_read, as is the next.
    cache_read_image: int = 0
    output_audio: int = 0  # Part of output, as are the next two.
    output_image: int = 0
    output_video: int = 0
    # The call's size in other measures, which some models are billed by in place of tokens:
    # `input_characters`, `input_audio_seconds`, `output_audio_seconds`, `output_video_seconds`,
    # `input_images`, `output_images`, `input_document_pages`, `input_annotated_document_pages`,
    # `rerank_searches`.
    quantities: dict[str, float] | None = None
    # What is billed on top, such as `web_searches`. A name that has no price is reported as excluded.
    server_tools: dict[str, int] | None = None
    unstated: tuple[str, ...] = ()  # `input` or `output`, if nobody gave that count. It is not sent.

    @property
    def whole_input(self) -> int:
        return self.input + self.cache_read + self.cache_write


def possible_count(count: int | None) -> int | None:
    """Return `count`, or None if no call could have it."""
    return count if count is not None and 0 <= count <= MAX_CALL_TOKENS else None


def unstated(input_count: int | None, output_count: int | None) -> tuple[str, ...]:
    return ("input",) * (input_count is None) + ("output",) * (output_count is None)


def stated_usage(given: int | None, output: int | None, read: int | None, written: int | None) -> Usage:
    """Build a usage from its four disjoint counts, any of which a reply may leave out."""
    usage = Usage(input=given or 0, output=output or 0, cache_read=read or 0, cache_write=written or 0)
    usage.unstated = unstated(given, output)
    return usage


def possible_usage(usage: Usage | None) -> Usage | None:
    """Mark the counts that no call could have as unstated. Return None if that leaves nothing.

    Every call has some input, so an input of zero is a stand-in too, as is an output of zero beside it.
    """
    if usage is None:
        return None
    for name in ("cache_read", "cache_write", "cache_write_1h", "reasoning"):
        if not 0 <= getattr(usage, name) <= MAX_CALL_TOKENS:
            setattr(usage, name, 0)
    given = None if "input" in usage.unstated else possible_count(usage.input)
    output = None if "output" in usage.unstated else possible_count(usage.output)
    if given == 0 and not (usage.cache_read or usage.cache_write):
        given = None
    if given is None and not output:
        if not usage.quantities:
            return None
        output = None
    usage.input, usage.output, usage.unstated = given or 0, output or 0, unstated(given, output)
    usage.reasoning = min(usage.reasoning, usage.output)
    return usage


def filled_in(usage: Usage | None, fallback: Usage | None) -> Usage | None:
    """Take from `fallback` the counts that `usage` lacks, as when a guardrail rewrites Nova's reply."""
    if usage is None or fallback is None:
        return usage or fallback
    for name in usage.unstated:
        setattr(usage, name, getattr(fallback, name))
    usage.unstated = tuple(name for name in usage.unstated if not getattr(usage, name))
    return usage


class Iteration(Struct, kw_only=True):
    """One model pass inside a call. Each falls in a long-context price tier of its own."""

    usage: Usage
    model: str | None = None  # Set where another model ran it, as an advisor does.
    in_totals: bool = True  # Whether the reply's usage includes it.
    billed: bool | None = True  # Some refusals are free. None if there is no telling.


class Request(Struct, kw_only=True):
    model: str | None = None
    operation: str = "chat"  # Or `embeddings`, `speech`, `rerank`…
    stream: bool = False
    # Content-free settings by their GenAI names, which follow `gen_ai.request.`.
    parameters: dict[str, AttributeValue] = {}
    offers_tools: bool = False
    forced_tool: ForcedTool | None = None
    user: str | None = None  # Whom the app tells the provider that the call is for.
    conversation: str | None = None  # The id under which the provider keeps the history.
    asks_for_usage: bool = True  # False for a chat stream without `include_usage`.
    previous_response_id: str | None = None
    background: bool = False  # The provider answers at once, and the result is fetched later.
    fetches: bool = False  # It only asks after an earlier call, which may be a background one.
    api: str | None = None  # Set where the body tells the format and the path does not.
    recognised: bool = False  # Only the look of its reply told the format.
    purpose: Literal["compaction"] | None = None  # Set where the route tells it.
    output_type: str | None = None  # `text`, `json`, `image` or `speech`, if the request asks for one.
    stop_sequences: list[str] | None = None  # They are content.
    quantities: dict[str, float] | None = None  # Those of Usage that only the request shows.
    repeats_text: bool = False  # Each event of the reply's stream has all of the text so far.
    prompt: Prompt | None = None


class RequestedTool(Struct):
    """A tool call that the client is to run."""

    name: str
    id: str | None = None


class ProviderTool(Struct, kw_only=True):
    """A tool that the provider ran. If the turn pauses, its result comes in the next reply."""

    call: ToolCall | None = None
    result: ToolResult | None = None


class Reply(Struct, kw_only=True):
    model: str | None = None
    id: str | None = None
    finish_reasons: list[str] = []
    complete: bool = False  # The protocol's last event, or a whole body, was seen.
    usage: Usage | None = None
    iterations: list[Iteration] = []  # Empty for a single pass.
    # Where `usage` adds up the passes of a server-side loop without listing them, one pass's likely input.
    pass_input: int | None = None
    gateway_cached: bool = False  # A gateway answered from its own cache, so no list price applies.
    refused: bool = False  # The model declined, though its finish reason does not say so.
    masked: bool = False  # Its finish reason names a filter, but that only masked words of a whole answer.
    dimensions: int | None = None  # Of each embedding.
    service_tier: str | None = None  # As served: flex, priority, batch, fast…
    openai_tier: str | None = None  # The same in OpenAI's own word, the standard tier included.
    surcharge: float = 0.0  # As a share of the token prices, for the place where it was served.
    cost: float | None = None  # USD, as the provider or the host states it.
    cost_by_bucket: dict[str, float] | None = None  # By the names of Usage's four buckets.
    first_chunk_ns: int = 0
    first_content_ns: int = 0
    tool_calls: list[RequestedTool] = []
    argument_prints: list[Fingerprint | None] = []  # Of those calls, if the next request may not repeat them.
    provider_tools: list[ProviderTool] = []
    paused: bool = False  # The turn is not over: the app is to send it back, with no tool result.
    error_type: str | None = None
    error_text: str | None = None
    states_cache: bool = False  # Its usage has a count of cached tokens, even if that is zero.
    cache_miss_reason: str | None = None  # The provider's own diagnosis, if the app asked for one.
    cache_missed_tokens: int | None = None
    foreign: bool = False  # Another service answered, with nothing of this format.
    # Filled only when content is captured: a message for each choice, and the provider's own JSON.
    choices: list[Message] = []
    raw: bytes | None = None

    def note_quantities(self, **quantities: float | None) -> None:
        """Add measures other than tokens to the usage. One that it has already stands."""
        if known := {unit: size for unit, size in quantities.items() if size and size > 0}:
            self.usage = self.usage or Usage(unstated=("input", "output"))
            self.usage.quantities = known | (self.usage.quantities or {})


def first_given(*values: Value | None) -> Value | None:
    """Return the first value that is not None. Unlike `or`, this keeps a zero, a false or an empty one."""
    for value in values:
        if value is not None:
            return value
    return None
