"""The workflow sandbox imports modules anew and restricts them. turntrace must stay the host's one copy."""

import importlib
from typing import Any

from turntrace.adapter import Wrap, before, suppress
from turntrace.recording import lifecycle

_IMPORTER = "temporalio.worker.workflow_sandbox._importer"


def _is_ours(module: object) -> bool:
    return isinstance(module, str) and module.partition(".")[0] == "turntrace"


def _import(sandboxed: Any, importer: Any, args: Any, kwargs: Any) -> Any:
    """Run our own `import` statements in the host."""
    if len(args) > 1 and args[1] and _is_ours(args[1].get("__name__")):
        with importer._unapplied():
            return importlib.__import__(*args, **kwargs)
    return sandboxed(*args, **kwargs)


def _find_module(find: Any, modules: Any, args: Any, kwargs: Any) -> Any:
    """Give the host's module to any code in the sandbox that asks for one of ours."""
    if _is_ours(name := args[0]) and modules.maybe_current is not None:
        with suppress(ImportError):
            with modules.orig[_IMPORTER].Importer.current_importer()._unapplied():
                found = importlib.import_module(name)
            modules.current[name] = found
            return found
    return find(*args, **kwargs)


PATCHES = [
    Wrap(f"{_IMPORTER}:Importer._import", _import, always=True),
    Wrap(f"{_IMPORTER}:_ThreadLocalSysModules._lazily_passthrough_if_available", _find_module, always=True),
    # A workflow may not open the settings files, nor take that long.
    before("temporalio.worker._workflow:_WorkflowWorker.__init__", lambda call: lifecycle.pipeline()),
]
