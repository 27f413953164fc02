"""One trace per user prompt for any Python agent, with no code change."""

# The interpreter imports this module as it starts, so it imports nothing that is not loaded already.
import os
import sys

__version__ = "0.1.0"

TYPE_CHECKING = False
if TYPE_CHECKING:
    from turntrace.api.capture import capture
    from turntrace.api.functions import context, flush, record_usage, score, status, trace_id
    from turntrace.api.notebook import show
    from turntrace.instrumentor import TurntraceInstrumentor
    from turntrace.startup.control import instrument, uninstrument

_HOMES = {
    "TurntraceInstrumentor": "instrumentor",
    "capture": "api.capture",
    "context": "api.context",
    "flush": "api.functions",
    "instrument": "startup.control",
    "record_usage": "api.functions",
    "score": "api.functions",
    "show": "api.notebook",
    "status": "api.functions",
    "trace_id": "api.functions",
    "uninstrument": "startup.control",
}

__all__ = [
    "TurntraceInstrumentor",
    "capture",
    "context",
    "flush",
    "instrument",
    "record_usage",
    "score",
    "show",
    "status",
    "trace_id",
    "uninstrument",
]


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'turntrace' has no attribute {name!r}")
    from importlib import import_module

    globals()[name] = value = getattr(import_module(f"turntrace.{_HOMES[name]}"), name)
    return value


def autostart() -> None:
    """What `turntrace.pth` and `turntrace.start` call."""
    # `opentelemetry-instrument` never reaches our instrumentor if a distro or another one fails first.
    launcher = os.path.join("opentelemetry", "instrumentation", "auto_instrumentation")
    launched = launcher in os.environ.get("PYTHONPATH", "") and not sys.flags.ignore_environment
    launched = launched or "TURNTRACE_LAUNCHED" in os.environ
    if launched or os.environ.get("TURNTRACE_ENABLED"):
        from turntrace.settings.switch import asked_for

        if asked_for() or launched:
            import turntrace.auto  # noqa: F401
            from turntrace.settings import dotenv_switch

            dotenv_switch.watch()
