"""The on and off switches, which are read at start-up before any other setting."""

import os
from collections.abc import Mapping

# Starts a process and its children. `TURNTRACE_ENABLED=true` would mask a `false` in the app's `.env`.
LAUNCHED = "TURNTRACE_LAUNCHED"
# Set by `turntrace run --debug`: `local` is on and keeps everything, and nothing else changes.
DEBUG_RUN = "TURNTRACE_DEBUG_RUN"

_BOOLEANS = dict.fromkeys(("true", "1", "yes", "on"), True) | dict.fromkeys(
    ("false", "0", "no", "off"), False
)


def tidy(value: str) -> str:
    """Return a value without the blanks, BOM and quotes that env files leave around it."""
    return value.strip(" \t\r\n\ufeff\xa0").strip("\"'").strip()


def boolean(value: str) -> bool | None:
    return _BOOLEANS.get(tidy(value).lower())


def asked_for() -> bool:
    value = os.environ.get("TURNTRACE_ENABLED", "")
    if tidy(value) and boolean(value) is None:
        from turntrace.util.diagnostics import warn_once  # logging would cost each untraced program 10 ms.

        warn_once("TURNTRACE_ENABLED must be true or false, so it is ignored")
    return boolean(value) is True


def is_debug_run() -> bool:
    return boolean(os.environ.get(DEBUG_RUN, "")) is True


def switch_that_is_off(variables: Mapping[str, str] = os.environ) -> str | None:
    for name, off in (("TURNTRACE_ENABLED", False), ("OTEL_SDK_DISABLED", True)):
        if boolean(variables.get(name, "")) is off:
            return name
    name = "OTEL_PYTHON_DISABLED_INSTRUMENTATIONS"
    return (
        None if {"turntrace", "*"}.isdisjoint(map(tidy, variables.get(name, "").lower().split(","))) else name
    )
