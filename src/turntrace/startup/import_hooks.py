"""Import hooks: load an adapter when its SDK is imported."""

import sys
from collections.abc import Callable, Mapping
from functools import partial
from importlib import import_module
from types import ModuleType

from wrapt import register_post_import_hook

from turntrace.settings.untraced_clients import UNTRACED_CLIENTS, UntracedClient
from turntrace.util.diagnostics import guard, warn_once
from turntrace.util.runtime import runtime

# wrapt cannot take a hook back, so one that has not fired is reused by the next start.
_waiting: set[tuple[str, str]] = set()


def install(
    adapters: Mapping[str, tuple[str, tuple[str, ...]]], then: Callable[[], None] | None = None
) -> None:
    """Apply each adapter when its package is imported, and call `then` after each."""
    for name, (home, packages) in adapters.items():
        for package in packages:
            _on_import(name, package, partial(_apply, name, home, package, then))


def warn_of_untraced_clients() -> None:
    for client in UNTRACED_CLIENTS:
        for package in client.modules:
            _on_import(client.distribution, package, partial(_warn, client))


def _on_import(name: str, package: str, action: Callable[[ModuleType], None]) -> None:
    def hook(module: ModuleType) -> None:
        _waiting.discard((name, package))
        if runtime.started and not sys.is_finalizing():
            action(module)

    if (name, package) not in _waiting:
        _waiting.add((name, package))
        register_post_import_hook(hook, package)


def _warn(client: UntracedClient, module: ModuleType) -> None:
    warn_once(f"{client.distribution} was imported, and {client.problem()}")


def _apply(name: str, home: str, package: str, then: Callable[[], None] | None, module: ModuleType) -> None:
    with guard(f"loading the {name} adapter"):
        from turntrace.patching.installation import Installation

        if name not in runtime.installations:
            adapter = import_module(f"turntrace.{home}").ADAPTER
            runtime.installations.setdefault(name, Installation(name, adapter))
        runtime.installations[name].apply(package, module)
        if then is not None:
            then()
