"""What the pipeline hands to destinations, and what they answer."""

from enum import Enum, auto
from operator import length_hint
from typing import Literal

from msgspec import Struct

from turntrace.model import keys
from turntrace.model.calls import AttributeValue

Attributes = dict[str, AttributeValue]
# A span's content as shapes write it. Bytes are UTF-8, and reach only the destinations that write protobuf.
Encoded = dict[str, AttributeValue | bytes]


def text_size(attributes: Attributes) -> int:
    """About how many bytes they take to send."""
    return 40 * len(attributes) + sum(map(length_hint, attributes.values()))


class FinishedEvent(Struct):
    name: str
    time_ns: int
    attributes: Attributes


class MediaUpload(Struct, kw_only=True):
    """An image that a span's content refers to by its Langfuse media id."""

    field: Literal["input", "output"]
    mime_type: str
    data: bytes


class FinishedSpan(Struct, kw_only=True):
    name: str
    trace_id: int
    span_id: int
    parent_id: int  # 0 for a trace's root.
    start_ns: int
    end_ns: int
    attributes: Attributes  # For a destination that writes protobuf, content is `Encoded`.
    kind: Literal["internal", "client"] = "internal"
    events: list[FinishedEvent] = []
    failed: bool = False
    status_message: str = ""
    is_local_root: bool = False  # Nothing in this process is above it.
    link: tuple[int, int] | None = None  # The trace and span ids of a caller that is not the parent.
    media: list[MediaUpload] = []

    def warn(self, reason: str) -> None:
        """Set the level to `WARNING` and add `reason`, which holds no content, to the status message.

        A failed span keeps its error.
        """
        if not self.failed:
            earlier = self.attributes.get(keys.STATUS_MESSAGE)
            self.attributes[keys.LEVEL] = "WARNING"
            self.attributes[keys.STATUS_MESSAGE] = f"{earlier}; {reason}" if earlier else reason


class FinishedLog(Struct, kw_only=True):
    name: str
    time_ns: int
    severity: Literal["debug", "info", "warn", "error"]
    attributes: Attributes
    trace_id: int = 0
    span_id: int = 0


class Score(Struct, kw_only=True):
    """`id` and `time_ns` are fixed when it is made, so that sending it again replaces it."""

    id: str
    time_ns: int
    name: str
    value: bool | float | str
    trace_id: int = 0
    span_id: int = 0  # 0 scores the whole trace.
    session_id: str | None = None  # The subject when there is no trace.
    comment: str | None = None
    environment: str | None = None  # Its trace's, where that is known.
    on_span: bool = False  # Its value is also an attribute of the trace's root.


class Delivery(Struct, kw_only=True):
    """One destination's counts of spans, in this process."""

    sent: int = 0
    pending: int = 0  # In memory only.
    spooled: int = 0  # On disk, not yet accepted.
    dropped: int = 0
    failures: int = 0
    error: str | None = None  # The last failure, cleared by a success.
    others_dropped: int = 0  # Logs, scores and images.
    content_dropped: int = 0  # Records that lost their content, as `redact` was too slow.

    @property
    def ok(self) -> bool:
        return not (self.pending or self.spooled or self.error)


class FlushReason(Enum):
    """Why a batch is being sent."""

    DUE = auto()  # It is old enough or full. Nobody waits for it.
    FLUSH = auto()  # The app waits for it.
    EXIT = auto()  # The process is ending, so this is its last chance.
