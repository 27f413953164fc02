"""Small steps from a provider's terms to ours that several formats take."""

from functools import lru_cache
from itertools import groupby

from msgspec import Raw

from turntrace.model.calls import AttributeValue, Usage, possible_count
from turntrace.model.messages import Media, Message, Part, Role, Summary, Text, ToolResult
from turntrace.wire.decoding import read_value

_ROLES: dict[str | None, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    None: "user",
    "assistant": "assistant",
    "model": "assistant",
}
_STANDARD_TIERS = ("", "default", "standard", "auto", "on_demand", "unspecified")


def role_of(name: str | None) -> Role:
    """A role that we do not know may hold anything, so it gets the one that is guarded most."""
    return _ROLES.get(name.lower() if name else None, "tool")


def by_speaker(role: Role, parts: list[Part]) -> list[Message]:
    """Formats that send tool results in the user's turn get a `tool` message for them."""
    runs = groupby(parts, lambda part: isinstance(part, ToolResult) and not part.server_side)
    return [Message("tool" if is_result else role, list(run)) for is_result, run in runs]


def parameters(named: dict[str, AttributeValue | None]) -> dict[str, AttributeValue]:
    return {name: value for name, value in named.items() if value is not None}


@lru_cache(maxsize=32)
def tier_of(name: str | None) -> str | None:
    """None for the standard tier, under any of its names."""
    name = (name or "")[:40].lower()
    is_standard = name in _STANDARD_TIERS or name.endswith("_unspecified")
    return None if is_standard else name.removeprefix("on_demand_")


def media_at(location: str | None, modality: str | None = None, mime_type: str | None = None) -> Media:
    """Media given by a data URL, an ordinary URL or a file id."""
    if location and location.startswith("data:"):
        header, _, data = location.partition(",")
        return inline_media(data, modality, header[5:].partition(";")[0] or mime_type)
    return Media(modality or _modality(mime_type), mime_type, uri=location)


def inline_media(base64: str | None, modality: str | None = None, mime_type: str | None = None) -> Media:
    return Media(modality or _modality(mime_type), mime_type, base64=base64)


def tool_result(call_id: str | None, parts: list[Part], is_error: bool = False) -> ToolResult:
    """A result that came as message parts: its texts become one, and its media stands beside them."""
    text = "\n".join(part.text for part in parts if isinstance(part, Text))
    return ToolResult(call_id, text, [part for part in parts if isinstance(part, Media)], is_error)


def server_tools(**counts: int | None) -> dict[str, int] | None:
    return {unit: count for unit, count in counts.items() if count} if any(counts.values()) else None


def input_and_output(
    given: int | None, output: int | None, total: int | None
) -> tuple[int | None, int | None]:
    """Return the two counts, with a missing one worked out from the total. None is unknown."""
    counts = possible_count(given), possible_count(output)
    # A total beside an impossible count was probably added up from it.
    if counts != (given, output) or not total:
        return counts
    if not (given or output):
        return None, None
    if output and not given and total > output:
        return total - output, output
    if given and output is None and total > given:
        return given, total - given
    return counts


def settled(usage: Usage) -> Usage:
    """`usage` with each part cut to its whole, as providers contradict themselves."""
    if usage.cache_write_1h > usage.cache_write:
        usage.cache_write_1h = usage.cache_write
    if usage.reasoning > usage.output:
        usage.reasoning = usage.output
    if usage.input_audio or usage.cache_read_audio or usage.output_audio or usage.output_image:
        usage.input_audio = min(usage.input_audio, usage.input)
        usage.cache_read_audio = min(usage.cache_read_audio, usage.cache_read)
        usage.output_audio = min(usage.output_audio, usage.output - usage.reasoning)
        usage.output_image = min(usage.output_image, usage.output - usage.reasoning - usage.output_audio)
    return usage


def arguments_from(text: str) -> object:
    """A tool call's streamed arguments as a value, or as they are if the stream stopped inside them."""
    value = read_value(text.encode() or b"{}")
    return text if value is None else value


def read_texts(raw: Raw) -> list[Message]:
    """A text or a list of them, from the user. Token numbers are left out."""
    texts = _texts(raw)
    return [Message("user", [*map(Text, texts)])] if texts else []


def read_rendered(raw: Raw) -> list[Message]:
    """A rendered prompt has no roles, and may hold instructions, answers and tool results alike."""
    return [Message("user", [Summary(text)]) for text in _texts(raw)]


def _texts(raw: Raw) -> list[str]:
    value = read_value(raw)
    return [each for each in (value if isinstance(value, list) else [value]) if isinstance(each, str)]


def _modality(mime_type: str | None) -> str:
    kind = (mime_type or "").partition("/")[0]
    return kind if kind in ("image", "audio", "video") else "file"


def chat_message(role_name: str | None, tool_call_id: str | None, parts: list[Part]) -> Message:
    """For formats in which a tool's result is a whole message, with the role `tool`."""
    role = role_of(role_name)
    return Message(role, [tool_result(tool_call_id, parts)] if role == "tool" else parts)
