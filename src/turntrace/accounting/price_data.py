"""Loads genai-prices' data without the rest of that package.

The package's own import brings in an HTTP client, for downloads that we never make. On our thread
that leaves the client half imported in `sys.modules` for a moment, and openai 2 looks it up there
and crashes. It also brings in pydantic, only to check those downloads, and a late
`eventlet.monkey_patch()` then logs tracebacks.
"""

import builtins
import sys
from importlib import import_module
from importlib.machinery import PathFinder, SourceFileLoader
from importlib.util import find_spec
from types import ModuleType, SimpleNamespace
from typing import Any

from turntrace.accounting.lazy_models import run_lazily

_PACKAGE = "genai_prices"


def load(*names: str) -> list[Any]:
    if _PACKAGE in sys.modules:  # The app has paid for it already.
        return [import_module(f"{_PACKAGE}.{name}") for name in names]
    return [_own_copy(name) for name in names]


def _own_copy(name: str) -> ModuleType:
    alias = f"turntrace_{_PACKAGE}_{name}"
    if alias not in sys.modules:
        package: Any = find_spec(_PACKAGE)
        spec: Any = PathFinder.find_spec(f"{_PACKAGE}.{name}", package.submodule_search_locations)
        module = sys.modules[alias] = ModuleType(alias)  # dataclasses looks for it there.
        vars(module)["__builtins__"] = {**vars(builtins), "__import__": _import}
        if name == "data" and isinstance(spec.loader, SourceFileLoader):  # A frozen app has no source.
            run_lazily(spec.origin, vars(module))
        else:
            exec(spec.loader.get_code(spec.name), vars(module))
    return sys.modules[alias]


class _UnusedPydantic:
    """Stands in for pydantic where the data's types only declare a schema."""

    def __getattr__(self, name: str) -> Any:
        if name in ("ConfigDict", "Discriminator", "Field", "Tag", "TypeAdapter"):
            return lambda *args, **kwargs: None
        return getattr(import_module("pydantic"), name)


def _import(name: str, scope: Any = None, local: Any = None, names: Any = (), level: int = 0) -> Any:
    if name == "pydantic" and not level:
        return _UnusedPydantic()
    if (level and not name) or name == _PACKAGE:
        return SimpleNamespace(**{each: _own_copy(each) for each in names})
    if level or name.startswith(f"{_PACKAGE}."):
        return _own_copy(name.removeprefix(f"{_PACKAGE}."))
    return __import__(name, scope, local, names, level)
