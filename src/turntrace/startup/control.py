"""Turning tracing on and off. Starting only sets import hooks: no SDK, thread or connection."""

import atexit
from importlib import import_module
from typing import Any

from turntrace.settings import adapters, distro
from turntrace.settings.switch import switch_that_is_off
from turntrace.startup import http_client, httpx_command, import_hooks
from turntrace.util import forks, top_process
from turntrace.util.diagnostics import guard, suppress
from turntrace.util.runtime import runtime

MAX_IMPORT_WAITS = 20


def instrument(**settings: Any) -> None:
    """Start tracing.

    Settings have their environment names, in lower case and without `TURNTRACE_`, and win over the
    environment. `tracer_provider=`, `exporters=` and `redact=` take objects. A later call with
    settings replaces the earlier ones; a call without any keeps them.
    """
    with guard("starting"):
        if switch_that_is_off():
            return
        if settings:
            runtime.configure(settings)
        start()


def uninstrument() -> None:
    """Remove every patch and forget the settings. Finished spans are still delivered."""
    with guard("stopping"):
        runtime.stop()
        http_client.unwatch()
        runtime.configure({})


def start() -> None:
    runtime.started = True
    top_process.claim()
    distro.remember()
    httpx_command.put_off()
    import_hooks.install(adapters.at_start(), then=patch_the_process)
    import_hooks.install(adapters.BEFORE_A_CONTEXT)
    import_hooks.warn_of_untraced_clients()
    http_client.watch(then=patch_the_process)


def patch_the_process() -> None:
    """Patch pools, children and exits. Only a program that imports an SDK, or records by hand, needs it."""
    if "exit" not in runtime.installations:
        from turntrace.process import sigterm

        runtime.sigterm = sigterm.handler
        sigterm.handler.install()
        import_hooks.install(adapters.WITH_AN_SDK)


def _shut_down_after_the_app() -> None:
    """Deliver at exit. Registered early, so that it runs after the app's hooks, which may call a model."""
    if runtime.needs_exit_flush:
        from turntrace.recording import lifecycle

        lifecycle.shut_down()


def _finish_imports() -> None:
    """Wait before a fork, as the child would hang on a module of ours that another thread is importing."""
    importing = getattr(import_module("importlib._bootstrap"), "_module_locks", {})
    for _ in range(MAX_IMPORT_WAITS):
        ours = [name for name in list(importing) if name.startswith(("turntrace.", "opentelemetry."))]
        if not ours:
            return
        with suppress(Exception):
            import_module(ours[0])


atexit.register(_shut_down_after_the_app)
forks.register(forks.Step.OWN_IMPORTS, before=_finish_imports)
