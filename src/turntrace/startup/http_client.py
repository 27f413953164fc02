"""Watches `http.client` for a model call. Most programs import it, so its tap is loaded only then."""

import functools
import sys
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from types import ModuleType
from typing import Any

from wrapt import register_post_import_hook

from turntrace.settings import adapters
from turntrace.startup import import_hooks
from turntrace.util import forks
from turntrace.util.diagnostics import guard
from turntrace.util.runtime import runtime

MAX_LOAD_WAIT_SECONDS = 10.0

_NAME = "http-client"
_loading = threading.RLock()


def watch(then: Callable[[], None]) -> None:
    """Watch every connection once `http.client` is imported, and call `then` at the first model call."""
    register_post_import_hook(functools.partial(_patch, then), "http.client")


def unwatch() -> None:
    """Take the watch off. If someone has wrapped it since, it stays in their chain, muted."""
    if (module := sys.modules.get("http.client")) is not None:
        method: Any = module.HTTPConnection.endheaders
        if getattr(method, "turntrace_watch", None) is method:
            module.HTTPConnection.endheaders = vars(method)["__wrapped__"]


def _patch(then: Callable[[], None], module: ModuleType) -> None:
    original = module.HTTPConnection.endheaders
    if not runtime.started or hasattr(original, "turntrace_watch"):
        return

    @functools.wraps(original)
    def endheaders(self: Any, message_body: object = None, **options: Any) -> Any:
        # Until a model has been called, no request without a body can be about one.
        may_be_a_call = message_body is not None or _NAME in runtime.installations
        # Only urllib3's connections have `socket_options`, and it has a tap of its own.
        is_watched = may_be_a_call and runtime.started and not hasattr(self, "socket_options")
        if not is_watched or (send := _begin(self, message_body, then)) is None:
            return original(self, message_body, **options)
        with send:
            return original(self, message_body, **options)

    vars(endheaders)["turntrace_watch"] = endheaders
    module.HTTPConnection.endheaders = endheaders


def _begin(connection: Any, body: object, then: Callable[[], None]) -> AbstractContextManager[None] | None:
    with guard("reading a request"):
        if not connection._buffer or connection._method not in ("POST", "GET"):
            return None
        target = connection._buffer[0].split(b" ")[1].decode("latin-1").partition("?")[0]
        from turntrace.transports.bodies import may_ask_a_model
        from turntrace.wire.formats import api_for, fetched_api_for

        is_post = connection._method == "POST"
        if not (fetched_api_for(target) or (is_post and (api_for(target) or may_ask_a_model(body)))):
            return None
        _load_tap(then)
        from turntrace.transports.http_client_tap import begin_call

        return begin_call(connection, target, body)
    return None


def _load_tap(then: Callable[[], None]) -> None:
    """Apply the tap, or wait while another thread does: a call that went ahead would lose its reply."""
    if _loading.acquire(timeout=MAX_LOAD_WAIT_SECONDS):
        try:
            if _NAME not in runtime.installations:
                import_hooks.install(adapters.AT_FIRST_CALL, then)
        finally:
            _loading.release()


def _reset_in_child() -> None:
    global _loading
    _loading = threading.RLock()


forks.register(forks.Step.OWN_IMPORTS, after_in_child=_reset_in_child)
