"""Everything that an adapter needs from the core."""

from turntrace.patching.declare import Adapter, Call, Patch, Wrap
from turntrace.patching.following import follow, wrapper_for
from turntrace.pipeline.identity import identity_of
from turntrace.recording.activation import Activation, current, enclosing
from turntrace.recording.inferred_tools import join_loop
from turntrace.recording.logs import log_event
from turntrace.recording.origin import carrier_of, trace_from
from turntrace.recording.restrictions import opted_out
from turntrace.recording.spans import capturing, discard, end, recording, start
from turntrace.util.diagnostics import guard, warn_once

__all__ = [
    "Activation",
    "Adapter",
    "Call",
    "Patch",
    "Wrap",
    "capturing",
    "carrier_of",
    "current",
    "discard",
    "enclosing",
    "end",
    "follow",
    "guard",
    "identity_of",
    "join_loop",
    "log_event",
    "opted_out",
    "recording",
    "start",
    "trace_from",
    "warn_once",
    "wrapper_for",
]
