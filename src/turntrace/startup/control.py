"""Turning tracing on and off. Starting only sets import hooks: no SDK, thread or connection."""

import atexit
import os
import sys
from contextlib import suppress
from importlib import import_module
from typing import Any

from turntrace.settings import adapters, distro
from turntrace.settings.switch import switched_off
from turntrace.startup import import_hooks
from turntrace.util import state, top_process
from turntrace.util.diagnostics import guard

_MOST_IMPORT_WAITS = 20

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
    state.started, state.stop = True, stop
    top_process.claim(_draw_at_exit)
    distro.remember()
    import_hooks.install(adapters.at_start(), then=look_after_the_process)
    import_hooks.install(adapters.BEFORE_A_CONTEXT)


def stop() -> None:
    state.started = False
    top_process.resign()
    import_hooks.remove()
    if sigterm := sys.modules.get("turntrace.process.sigterm"):
        sigterm.remove()


def look_after_the_process() -> None:
    """Only a program that imports an SDK, or records by hand, has its signals and pools touched."""
    if "exit" not in import_hooks.installations:
        from turntrace.process import sigterm
        from turntrace.recording import lifecycle

        lifecycle.watch()
        sigterm.install()
        import_hooks.install(adapters.WITH_AN_SDK)


def _draw_at_exit(*arguments: Any) -> None:
    from turntrace.render.exit_summary import draw_at_exit

    draw_at_exit(*arguments)


def _after_the_app() -> None:
    """Set as early as can be, so that it runs after the app's own exit hooks, which may call a model."""
    if lifecycle := sys.modules.get("turntrace.recording.lifecycle"):
        lifecycle.shut_down()


def _finish_imports() -> None:
    """A child would wait for ever on a module that another thread is importing for its first traced call."""
    importing = getattr(import_module("importlib._bootstrap"), "_module_locks", {})
    for _ in range(_MOST_IMPORT_WAITS):
        ours = [name for name in list(importing) if name.startswith(("turntrace.", "opentelemetry."))]
        if not ours:
            return
        with suppress(Exception):
            import_module(ours[0])


atexit.register(_after_the_app)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_finish_imports)
