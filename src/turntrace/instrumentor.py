"""The entry point that `opentelemetry-instrument` loads."""

import os
from collections.abc import Collection
from typing import Any

from opentelemetry.instrumentation.instrumentor import BaseInstrumentor
from opentelemetry.instrumentation.version import __version__

from turntrace.settings.switch import LAUNCHED
from turntrace.startup import control
from turntrace.util.runtime import runtime


class TurntraceInstrumentor(BaseInstrumentor):
    """Takes the same arguments as `turntrace.instrument`."""

    def instrumentation_dependencies(self) -> Collection[str]:
        return ()

    # The base class keeps a flag of its own and refuses a second call, which has to apply its settings.
    @property
    def is_instrumented_by_opentelemetry(self) -> bool:
        return runtime.started

    def instrument(self, **kwargs: Any) -> None:
        by_launcher = [kwargs.pop(name, False) for name in ("skip_dep_check", "raise_exception_on_conflict")]
        # Before 0.63 the launcher takes itself off the path of child processes.
        if any(by_launcher) and __version__.startswith(("0.5", "0.60", "0.61", "0.62")):
            os.environ.setdefault(LAUNCHED, "true")
        control.instrument(**kwargs)

    def uninstrument(self, **kwargs: Any) -> None:
        self._uninstrument()

    def _uninstrument(self, **kwargs: Any) -> None:
        control.uninstrument()
