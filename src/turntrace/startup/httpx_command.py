"""Puts off loading httpx's command line until it is used.

httpx 0.x loads it wherever click and rich are installed, and we install both. That would cost an app
about as much time and memory as all of turntrace.
"""

import sys
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any

from wrapt import register_post_import_hook

_COMMAND = "httpx._main"


class _LazyCommand:
    """Stands for `httpx.main`."""

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(import_module(_COMMAND).main)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return import_module(_COMMAND).main(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # Tools that look through every module ask for such names.
            raise AttributeError(name)
        return getattr(import_module(_COMMAND).main, name)


@cache
def put_off() -> None:
    if "httpx" not in sys.modules:
        register_post_import_hook(_hide, "httpx._api")  # The package imports this first.
        register_post_import_hook(_stand_in, "httpx")


def _hide(_api: ModuleType) -> None:
    """Make the import fail, which httpx takes for click's absence."""
    if getattr(sys.modules.get("httpx"), "__version__", "").startswith("0."):
        sys.modules.setdefault(_COMMAND, None)  # type: ignore[arg-type]


def _stand_in(httpx: ModuleType) -> None:
    if sys.modules.get(_COMMAND, httpx) is None:
        del sys.modules[_COMMAND]
        vars(httpx)["main"] = _LazyCommand()
