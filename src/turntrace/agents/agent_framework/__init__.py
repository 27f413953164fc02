"""Microsoft Agent Framework: tools, and where to patch."""

from typing import Any

from turntrace.adapter import AS_LABELLED, Adapter, Call, Patch, current, enclosing, end
from turntrace.agents.agent_framework import models, runs
from turntrace.agents.agent_framework.streams import now_or_streamed
from turntrace.records import Generation, Run, Scope, Tool


def start_tool(call: Call) -> Tool | None:
    request = call.arg("function_call_content")
    # A bare chat client's loop is inferred from its requests, tools included.
    if enclosing(Run) is None:
        return None
    if request.type != "function_call":
        request = request.function_call
        if request is None or not call.arg("function_call_content").approved:
            return None
    declared = request.name in call.arg("tool_map")
    return Tool(name=request.name, call_id=request.call_id, input=request.arguments, declared=declared)


def finish_tool(tool: Tool, content: Any) -> None:
    kind = getattr(content, "type", None)
    if kind == "function_approval_request":
        tool.outcome = "paused"
    elif kind == "function_result":
        tool.output = content.result
        if content.exception is not None:
            tool.fail(*tool.state or ("tool_error", content.exception))


def note_termination(tool: Tool, error: BaseException) -> None:
    """Middleware ends the loop, as for a handoff, by raising the tool's result."""
    if type(error).__name__ == "MiddlewareTermination":
        finish_tool(tool, getattr(error, "result", None))
        end(tool)


def start_attempt(call: Call) -> Scope | None:
    return Scope() if isinstance(current(), Tool) else None


def note_failure(attempt: Scope, error: BaseException) -> None:
    """The result keeps only an exception's text. Middleware may yet try again."""
    if isinstance(attempt.parent, Tool):
        attempt.parent.state = type(error).__name__, str(error)


def start_compaction(call: Call) -> Scope:
    """A client compacts inside the call that needs the room, which must not adopt the summary's."""
    above = current()
    return Scope(purpose="compaction", parent=above.parent if isinstance(above, Generation) else None)


_WORKFLOWS = "agent_framework._workflows"
_finish_agent = now_or_streamed(runs.finish_agent)
_finish_workflow = now_or_streamed(runs.finish_workflow)

ADAPTER = Adapter(
    requires=["agent-framework-core>=1.9"],
    origin=AS_LABELLED,  # A run narrows this when it sees a feature that mixes roles.
    patches=[
        Patch("agent_framework._agents:Agent.run", runs.start_agent, _finish_agent),
        Patch("agent_framework._agents:RawAgent.run", runs.start_agent, _finish_agent),
        Patch(f"{_WORKFLOWS}._agent:WorkflowAgent.run", runs.start_agent, _finish_agent),
        Patch(f"{_WORKFLOWS}._workflow:Workflow.run", runs.start_workflow, _finish_workflow),
        Patch(f"{_WORKFLOWS}._executor:Executor.execute", runs.start_executor),
        # The functional API is experimental.
        Patch(
            f"{_WORKFLOWS}._functional:FunctionalWorkflow.run",
            runs.start_workflow,
            _finish_workflow,
            optional=True,
        ),
        Patch(
            f"{_WORKFLOWS}._functional:StepWrapper.__call__", runs.start_step, runs.finish_step, optional=True
        ),
        # Around the tool's middleware too, and so around handoffs and unknown tools.
        Patch(
            "agent_framework._tools:_auto_invoke_function", start_tool, finish_tool, raised=note_termination
        ),
        Patch("agent_framework._tools:FunctionTool.invoke", start_attempt, raised=note_failure),
        Patch("agent_framework._compaction:SummarizationStrategy.__call__", start_compaction),
        Patch(
            "agent_framework._clients:BaseChatClient.get_response",
            models.start_call,
            now_or_streamed(models.finish_call, models.read_update),
            only=models.may_be_off_the_wire,
        ),
    ],
    pauses=["UserInputRequiredException", "WorkflowInterrupted"],
)
