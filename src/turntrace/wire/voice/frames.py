"""A first look at a frame, which takes the same time however much audio it holds."""

from turntrace.model.voice import Frame

MAX_SAMPLE_BYTES = 320  # At each end.


def as_bytes(frame: Frame) -> bytes:
    return frame.encode(errors="replace") if isinstance(frame, str) else frame


def ends_of(frame: Frame) -> bytes:
    """Return a frame's start and end. Its short fields are there, on either side of the audio."""
    size = MAX_SAMPLE_BYTES
    return as_bytes(frame) if len(frame) <= 2 * size else as_bytes(frame[:size]) + as_bytes(frame[-size:])
