"""A child process may record no more than the code that started it."""

import os
from collections.abc import Mapping

from turntrace.pipeline.identity import identity_of
from turntrace.recording.activation import current
from turntrace.records import CONTEXT, Identity
from turntrace.util.runtime import CEILING_VARIABLE, runtime

_SWITCH = "TURNTRACE_ENABLED"


def in_force() -> Identity:
    """Return the privacy and the on or off switch of the code that is running, and none of its ids."""
    found = (CONTEXT.get() or Identity()).over(Identity(privacy=runtime.privacy_ceiling))
    if (span := current()) is not None:
        found = found.over(span.trace.inherited if span.pipeline is None else identity_of(span, cache=False))
    return Identity(privacy=found.privacy, enabled=found.enabled)


def opted_out() -> bool:
    """Return whether the running code is inside `context(enabled=False)`."""
    return not in_force().enabled


def as_environment() -> dict[str, str]:
    limits = in_force()
    if not limits.enabled:
        return {_SWITCH: "false"}
    return {} if limits.privacy is None else {CEILING_VARIABLE: ",".join(sorted(limits.privacy)) or "nothing"}


def impose(environment: Mapping[str, str]) -> None:
    """Restrict a child that has read its environment already, on every thread and in its own children."""
    os.environ.update(environment)
    runtime.read_privacy_ceiling()
    if _SWITCH in environment:
        runtime.stop()
