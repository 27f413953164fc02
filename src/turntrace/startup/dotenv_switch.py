"""An off switch in a `.env` file that the app loads wins, even over the variable that started tracing."""

import os
from types import ModuleType
from typing import Any

from wrapt import register_post_import_hook, wrap_function_wrapper

from turntrace.settings.switch import switch_that_is_off
from turntrace.util.diagnostics import guard
from turntrace.util.runtime import runtime


def watch() -> None:
    """Look at each file that python-dotenv loads, since it skips variables that are set already."""
    register_post_import_hook(_patch, "dotenv.main")


def _patch(module: ModuleType) -> None:
    if hasattr(getattr(module, "DotEnv", None), "set_as_environment_variables"):
        wrap_function_wrapper(module, "DotEnv.set_as_environment_variables", _load)


def _load(load: Any, file: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    result = load(*args, **kwargs)
    if result:  # Otherwise it was empty, and `dict` would read it again.
        with guard("looking for an off switch in a .env file"):
            variables = {name: value or "" for name, value in file.dict().items()}
            if switch_that_is_off(variables):
                os.environ["TURNTRACE_ENABLED"] = "false"
                if runtime.pipeline is not None:
                    runtime.stop()
    return result
