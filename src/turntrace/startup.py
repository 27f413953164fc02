"""Turning tracing on and off. Starting only sets import hooks: no SDK, thread or connection."""

import atexit
import sys
from typing import Any

from turntrace import agents, process, state, transports
from turntrace.diagnostics import guard
from turntrace.patching import hooks
from turntrace.settings.switch import switched_off

# Inside `capture()`, where the app under test must not be able to name a real destination.
capturing = False


def instrument(**settings: Any) -> None:
    """Start tracing.

    Settings have their environment names, in lower case and without `TURNTRACE_`, and win over the
    environment. `tracer_provider=`, `exporters=` and `redact=` take objects. A later call with
    settings replaces the earlier ones; a call without any keeps them.
    """
    with guard("starting"):
        if switched_off():
            return
        if settings:
            _configure(settings)
        start()


def uninstrument() -> None:
    """Remove every patch and forget the settings. Finished spans are still delivered."""
    with guard("stopping"):
        stop()
        _configure({})


def _configure(settings: dict[str, Any]) -> None:
    if not capturing:
        state.configure(settings)


def is_started() -> bool:
    return state.started


def start() -> None:
    state.started = True
    hooks.install(transports.ADAPTERS | agents.ADAPTERS | process.adapters(), then=look_after_the_process)


def _after_the_app() -> None:
    """Set as early as can be, so that it runs after the app's own exit hooks, which may call a model."""
    if lifecycle := sys.modules.get("turntrace.tracing.lifecycle"):
        lifecycle.shut_down()


atexit.register(_after_the_app)


def stop() -> None:
    state.started = False
    hooks.remove()
    if sigterm := sys.modules.get("turntrace.process.sigterm"):
        sigterm.remove()


def look_after_the_process() -> None:
    """Only a program that imports an SDK, or records by hand, has its signals and pools touched."""
    if "exit" not in hooks.installations:
        from turntrace.process import sigterm
        from turntrace.tracing import lifecycle

        lifecycle.watch()
        sigterm.install()
        hooks.install(process.WITH_AN_SDK)
