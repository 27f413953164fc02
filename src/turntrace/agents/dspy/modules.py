"""DSPy: the outermost module is a run, and the modules that the app's own code calls are its steps."""

from typing import Any

from msgspec import Struct

from turntrace.adapter import Call, capturing, current_state, exported_span, is_a
from turntrace.agents.named_values import prompt_among
from turntrace.records import Run, Span, Step

_ANSWER_NAMES = ("answer", "response", "final_answer", "reply")
# What DSPy's modules add to the outputs that the app asked for.
_WORKINGS = ("reasoning", "final_reasoning", "trajectory", "history", "termination_reason")
_WRITTEN_CALLS = ("tool_calls", "next_tool_args", "code", "generated_code")


class _Running(Struct):
    module: Any
    is_builtin: bool  # Its `forward` is DSPy's.


def start(call: Call) -> Span | None:
    module, above = call.instance, exported_span()
    # Asked of the class, as DSPy logs a warning when `forward` is read from a module.
    forward = getattr(
        type(module), "aforward" if call.function.__name__ in ("acall", "aforward") else "forward", None
    )
    running = _Running(module, str(getattr(forward, "__module__", "")).startswith("dspy."))
    caller = above.state_as(_Running) if above else None
    inputs = {str(index): value for index, value in enumerate(call.args)} | call.kwargs
    if caller is None:
        return Run(name=type(module).__name__, input=prompt_among(inputs.items()), state=running)
    if caller.is_builtin and running.is_builtin:
        return None
    names = (name for name, value in list(vars(caller.module).items()) if value is module)
    return Step(name=next(names, type(module).__name__), input=inputs, state=running)


def start_forward(call: Call) -> Span | None:
    """Record a `forward` that the app calls itself. Under `__call__`, it has its span already."""
    running = current_state(_Running)
    return None if running and running.module is call.instance else start(call)


def finish(span: Span[_Running], result: Any) -> None:
    if not capturing():
        return
    fields = dict(result.items()) if is_a(result, "Example") else result
    span.output = fields
    if not isinstance(span, Run) or isinstance(fields, str):
        return
    outputs = {}
    if isinstance(fields, dict):
        outputs = {name: value for name, value in fields.items() if name not in _WORKINGS}
    if any(name in _WRITTEN_CALLS or is_a(value, "ToolCalls") for name, value in outputs.items()):
        span.output_is_state = True  # One turn of the app's own loop.
    elif span.state.is_builtin and outputs:
        span.output = next(iter(outputs.values())) if len(outputs) == 1 else outputs
    elif answer := next((outputs[name] for name in _ANSWER_NAMES if name in outputs), None):
        span.output = answer
    else:
        span.output_is_state = True  # The app's module may return its passages too.
