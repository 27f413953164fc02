"""Everything that an adapter needs from the core."""

from turntrace.diagnostics import guard, warn_once
from turntrace.patching.declare import Adapter, Call, Patch, Wrap
from turntrace.patching.following import follow, wrapper_for
from turntrace.pipeline.identity import identity_of
from turntrace.tracing.activation import Activation, current, enclosing
from turntrace.tracing.logs import log_event
from turntrace.tracing.origin import carrier_of, trace_from
from turntrace.tracing.requested import join_loop
from turntrace.tracing.restrictions import opted_out
from turntrace.tracing.spans import capturing, discard, end, recording, start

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
