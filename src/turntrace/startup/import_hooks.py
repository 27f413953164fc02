"""Import hooks: load an adapter when its SDK is imported."""

import sys
from collections.abc import Callable, Mapping
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

from wrapt import register_post_import_hook

from turntrace.util import state
from turntrace.util.diagnostics import guard

if TYPE_CHECKING:
    from turntrace.patching.installation import Installation

installations: dict[str, "Installation"] = {}
# wrapt cannot take a hook back, so one that has not fired is reused by the next start.
_waiting: set[tuple[str, str]] = set()


def install(
    adapters: Mapping[str, tuple[str, tuple[str, ...]]], then: Callable[[], None] | None = None
) -> None:
    """`then` is called whenever one of them has been applied."""
    for name, (home, packages) in adapters.items():
        for package in packages:
            if (name, package) not in _waiting:
                _waiting.add((name, package))
                register_post_import_hook(partial(_imported, name, home, package, then), package)


def remove() -> None:
    while installations:
        installations.popitem()[1].remove()


def _imported(
    name: str, home: str, package: str, then: Callable[[], None] | None, module: ModuleType
) -> None:
    _waiting.discard((name, package))
    if not state.started or sys.is_finalizing():
        return
    with guard(f"loading the {name} adapter"):
        from turntrace.patching.installation import Installation

        if name not in installations:
            adapter = import_module(f"turntrace.{home}").ADAPTER
            installations.setdefault(name, Installation(name, adapter))
        installations[name].apply(package, module)
        if then is not None:
            then()
