"""smolagents: runs, tools and the code that calls them."""

import re
from typing import Any

from msgspec import Struct

from turntrace.adapter import Call, current_state, enclosing, is_a
from turntrace.records import Run, Scope, Span, Tool

_APPENDED_ARGUMENTS = "\nYou have been provided with these additional arguments"
_ONLY_AN_ANSWER = re.compile(
    r"""\s*+final_answer\(\s*+(?:answer\s*+=\s*+)?
    (?: ("{3}|'{3}|"|') (?:(?!\1)[^\\]|\\.)*+ \1 | -?[\d.]++ )
    \s*+\)\s*+""",
    re.VERBOSE | re.DOTALL,
)


class _RunsCode:
    """Marks the span in which the model's code runs."""


class _AgentSteps(Struct):
    agent: Any
    announced: dict[str, Any] = {}  # This step's tool calls that have not begun, by id.


def start_run(call: Call) -> Run[_AgentSteps]:
    agent, task = call.instance, call.arg("task")
    return Run(
        name=agent.name or type(agent).__name__,
        input=task.partition(_APPENDED_ARGUMENTS)[0],
        state=_AgentSteps(agent),
        mixed_system=agent.planning_interval is not None,  # A new plan's instructions quote the task.
    )


def read_event(run: Run[_AgentSteps], event: Any) -> None:
    kind = type(event).__name__
    if kind == "ToolCall":
        run.state.announced[event.id] = event
    elif kind == "ActionStep":
        run.state.announced.clear()
    elif kind == "FinalAnswerStep":
        # The outcome is set here, as the app may stop at the answer.
        run.output, run.outcome = event.output, "ok"
        steps = run.state.agent.memory.steps
        if steps and is_a(getattr(steps[-1], "error", None), "AgentMaxStepsError"):
            run.fail_with(steps[-1].error)


def note_stop(run: Run[_AgentSteps], error: BaseException) -> None:
    interrupted = type(error).__name__ == "AgentError" and run.state.agent.interrupt_switch
    # The SDK's generator yields once more as it is closed, which Python turns into an error.
    closed = isinstance(error, RuntimeError) and "ignored GeneratorExit" in str(error)
    if interrupted or closed:
        run.outcome = "cancelled"


def _steps() -> _AgentSteps | None:
    run = enclosing(Run)
    return None if run is None else run.state_as(_AgentSteps)


def start_tool(call: Call) -> Tool | None:
    if (steps := _steps()) is None:
        return None
    tool = Tool(name=call.arg("tool_name"), input=call.arg("arguments"))
    tool.declared = tool.name in call.instance.tools or tool.name in call.instance.managed_agents
    # It is given no id, but the very arguments that were announced with one. Other threads look too.
    for call_id, request in list(steps.announced.items()):
        same_arguments = request.arguments is tool.input or not (request.arguments or tool.input)
        if request.name == tool.name and same_arguments and steps.announced.pop(call_id, None):
            tool.call_id = call_id
            break
    return tool


def note_cause(tool: Tool, error: BaseException) -> None:
    """Record the tool's own exception, and not the one that the SDK wraps it in."""
    if (cause := error.__cause__) is not None:
        tool.fail_with(cause)


def start_code(call: Call) -> Span | None:
    if _steps() is None:
        return None
    code = call.arg("code_action")
    # Such code computes nothing, so the run's output is the model's own words and not a tool's result.
    if _ONLY_AN_ANSWER.fullmatch(code):
        return Scope(state=_RunsCode())
    return Tool(name="python_interpreter", input=code, state=_RunsCode())


def finish_code(span: Span, result: Any) -> None:
    if isinstance(span, Tool):
        span.output = {"logs": result.logs, "output": result.output}


def start_function(call: Call) -> Tool | None:
    if not current_state(_RunsCode):
        return None
    callee = call.instance
    names = [*(getattr(callee, "inputs", None) or ())]
    by_position = {names[at] if at < len(names) else str(at): value for at, value in enumerate(call.args)}
    return Tool(name=callee.name or type(callee).__name__, input=by_position | call.kwargs, declared=True)
