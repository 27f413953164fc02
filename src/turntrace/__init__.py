"""One trace per user prompt for any Python agent, with no code change."""

# The interpreter imports this module as it starts, so it imports nothing that is not loaded already.
import os
import sys

__version__ = "0.2.0"

TYPE_CHECKING = False
if TYPE_CHECKING:
    from turntrace.api.capture import capture as capture
    from turntrace.api.context import context as context
    from turntrace.api.delivery import flush as flush
    from turntrace.api.delivery import status as status
    from turntrace.api.headers import headers as headers
    from turntrace.api.notebook import show as show
    from turntrace.api.scores import score as score
    from turntrace.api.steps import step as step
    from turntrace.api.steps import tool as tool
    from turntrace.api.trace import trace as trace
    from turntrace.api.trace_ids import last_trace_id as last_trace_id
    from turntrace.api.trace_ids import trace_id as trace_id
    from turntrace.api.usage import record_usage as record_usage
    from turntrace.instrumentor import TurntraceInstrumentor as TurntraceInstrumentor
    from turntrace.startup.control import instrument as instrument
    from turntrace.startup.control import uninstrument as uninstrument

_MODULES = {
    "TurntraceInstrumentor": "instrumentor",
    "capture": "api.capture",
    "context": "api.context",
    "flush": "api.delivery",
    "headers": "api.headers",
    "instrument": "startup.control",
    "last_trace_id": "api.trace_ids",
    "record_usage": "api.usage",
    "score": "api.scores",
    "show": "api.notebook",
    "status": "api.delivery",
    "step": "api.steps",
    "tool": "api.steps",
    "trace": "api.trace",
    "trace_id": "api.trace_ids",
    "uninstrument": "startup.control",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'turntrace' has no attribute {name!r}")
    from importlib import import_module

    globals()[name] = value = getattr(import_module(f"turntrace.{_MODULES[name]}"), name)
    return value


def autostart() -> None:
    """Start tracing if the environment asks for it. `turntrace.pth` and `turntrace.start` call this."""
    # `opentelemetry-instrument` never reaches our instrumentor if a distro or another one fails first.
    launcher = os.path.join("opentelemetry", "instrumentation", "auto_instrumentation")
    launched = launcher in os.environ.get("PYTHONPATH", "") and not sys.flags.ignore_environment
    launched = launched or "TURNTRACE_LAUNCHED" in os.environ
    if launched or os.environ.get("TURNTRACE_ENABLED"):
        from turntrace.settings.switch import asked_for

        if asked_for() or launched:
            import turntrace.auto  # noqa: F401
            from turntrace.startup import dotenv_switch

            dotenv_switch.watch()
