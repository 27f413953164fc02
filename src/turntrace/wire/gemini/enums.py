"""Google's enums, which its older clients ask to have sent as numbers."""

from turntrace.wire.decoding import Whole, Word

Enum = Whole | Word

_SHARED_REASONS = ("STOP", "MAX_TOKENS", "SAFETY", "RECITATION", "OTHER")
_FILTERS = ("BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "MALFORMED_FUNCTION_CALL")
# Each begins at 1.
FINISH_REASONS = (*_SHARED_REASONS, "LANGUAGE", *_FILTERS, "IMAGE_SAFETY")
VERTEX_FINISH_REASONS = (
    *(*_SHARED_REASONS, *_FILTERS, "MODEL_ARMOR", "IMAGE_SAFETY", "IMAGE_PROHIBITED_CONTENT"),
    *("IMAGE_RECITATION", "IMAGE_OTHER", "UNEXPECTED_TOOL_CALL", "NO_IMAGE"),
)
BLOCK_REASONS = ("SAFETY", "OTHER", "BLOCKLIST", "PROHIBITED_CONTENT")
MODALITIES = ("TEXT", "IMAGE", "VIDEO", "AUDIO", "DOCUMENT")
TRAFFIC_TYPES = ("ON_DEMAND", "PROVISIONED_THROUGHPUT")


def name_of(value: int | str | None, names: tuple[str, ...]) -> str:
    """Return an enum's name, its number if that is unknown, or "" if it is unspecified."""
    if isinstance(value, int) and 0 < value <= len(names):
        return names[value - 1]
    return "" if not value or str(value).endswith("_UNSPECIFIED") else str(value)
