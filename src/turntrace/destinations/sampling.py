"""Whole traces are kept or dropped by their id, so every process comes to the same answer."""

from turntrace.records import Trace
from turntrace.settings.model import DestinationSettings

_RANGE = 1 << 64


def sampled(trace: Trace, destination: DestinationSettings) -> bool:
    # The flag that we pass between our own processes is only the app's, handed on: the id decides there.
    if destination.follows_parent and trace.parent_id and not (trace.parent_is_ours and trace.parent_sampled):
        return trace.parent_sampled
    # The rule of OpenTelemetry's TraceIdRatioBased, so that we agree with the app's other services.
    return trace.id % _RANGE < destination.sample_rate * _RANGE
