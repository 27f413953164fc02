"""Everything that an adapter needs from the core."""

from turntrace.patching.declare import Adapter, Call, Patch, Wrap
from turntrace.patching.following import follow
from turntrace.tracing.activation import Activation, current, enclosing
from turntrace.tracing.logs import log_event
from turntrace.tracing.spans import capturing, discard, end, recording, start

__all__ = [
    "Activation",
    "Adapter",
    "Call",
    "Patch",
    "Wrap",
    "capturing",
    "current",
    "discard",
    "enclosing",
    "end",
    "follow",
    "log_event",
    "recording",
    "start",
]
