"""OpenAI Agents SDK: runs, tools and handoffs. Its model calls are read at the wire."""

import sys
from typing import Any
from weakref import WeakKeyDictionary

from turntrace.adapter import AS_LABELLED, Adapter, Call, Patch, capturing, current, enclosing, log_event
from turntrace.agents.openai_agents import handoff_history
from turntrace.agents.openai_agents.models import MODEL_PATCHES
from turntrace.agents.reading import field, prompt_messages, text_in
from turntrace.records import Identity, Run, Scope, Tool
from turntrace.util.diagnostics import suppress

# The SDK forgets the group id of `with trace(...)` when its own tracing is off.
_group_ids: WeakKeyDictionary[Any, str] = WeakKeyDictionary()
# Live input comes from outside the run that takes it.
_runs_by_queue: WeakKeyDictionary[Any, Run] = WeakKeyDictionary()


def start_run(call: Call) -> Run:
    given = call.arg("input")
    return _run(call, given, None if isinstance(given, str | list) else given)


def start_streamed_run(call: Call) -> Run:
    resumed = call.arg("run_state") if call.arg("is_resumed_state") else None
    run = _run(call, call.arg("starting_input"), resumed)
    run.state = call.arg("streamed_result")
    return run


def _run(call: Call, given: Any, resumed: Any) -> Run:
    agent = field(resumed, "_current_agent") or call.arg("starting_agent")
    session_id = (
        field(call.arg("run_config"), "group_id")
        or _current_group_id()
        or _session_id(call.arg("session"))
        or call.arg("conversation_id")
        or field(resumed, "_conversation_id")
    )
    run = Run(
        name=agent.name,
        input=_prompt(given) if resumed is None else None,
        ids=Identity(session_id=session_id),
        resumed=resumed is not None,
    )
    if capturing():
        handoff_history.note_history(run, given if resumed is None else field(resumed, "_original_input"))
    if (queue := field(call.arg("run_config"), "input_queue")) is not None:
        _runs_by_queue[queue] = run
    return run


def _prompt(given: Any) -> str | None:
    return given if isinstance(given, str) else text_in(prompt_messages(given))


def _session_id(session: Any) -> Any:
    with suppress(ValueError):  # A conversation on OpenAI's server has none until it is opened.
        return getattr(session, "session_id", None)


def _current_group_id() -> str | None:
    trace = sys.modules["agents"].get_current_trace() if _group_ids else None
    return None if trace is None else _group_ids.get(trace)


def start_group(call: Call) -> Scope | None:
    return Scope(state=group_id) if (group_id := call.arg("group_id")) else None


def finish_group(scope: Scope, trace: Any) -> None:
    _group_ids[trace] = scope.state


def finish_opening_conversation(scope: Scope, conversation_id: str) -> None:
    if scope.run is not None and scope.run.ids is not None:
        scope.run.ids = scope.run.ids.over(Identity(session_id=conversation_id))


def note_live_input(call: Call) -> None:
    run, text = _runs_by_queue.get(call.instance), call.arg("text")
    if run is not None and not run.ended and isinstance(text, str):
        log_event("steering", span=run, content={"inputs": {"input": text}})


def finish_run(run: Run, result: Any) -> None:
    run.output = result.final_output
    if result.interruptions:
        run.outcome = "paused"
        if isinstance(run.parent, Tool) and field(run.parent.state, "_is_agent_tool"):
            run.parent.outcome = "paused"


def finish_streamed_run(run: Run, _: None) -> None:
    """The loop stops quietly in cases where the app's own iteration then raises."""
    result = run.state
    finish_run(run, result)
    if result._stored_exception is not None:
        run.fail(type(result._stored_exception).__name__, str(result._stored_exception))
    elif run.output is None and run.outcome is None:
        if result._cancel_mode != "none":
            run.outcome = "cancelled"
        elif result.max_turns is not None and result.current_turn > result.max_turns:
            run.fail("MaxTurnsExceeded")


def start_function(call: Call) -> Tool:
    return _tool(call.arg("tool_call"), call.arg("func_tool"))


def start_action(call: Call) -> Tool:
    action = call.arg("call") or call.arg("action")
    return _tool(action.tool_call, next(tool for key, tool in vars(action).items() if key.endswith("_tool")))


def _tool(request: Any, tool: Any = None) -> Tool:
    given = (field(request, key) for key in ("arguments", "input", "action", "actions", "operation"))
    return Tool(
        name=field(request, "name") or tool.name,
        call_id=field(request, "call_id"),
        input=next(filter(None, given), None),
        state=tool,
    )


def finish_tool(tool: Tool, result: Any) -> None:
    # A function's own result comes bare. One that waits for approval, or is refused it, comes wrapped.
    is_function = type(tool.state).__name__ == "FunctionTool"
    if is_function and type(result).__name__ != "FunctionToolResult":
        tool.output = result
        return
    item = result.run_item if is_function else result
    if item.type == "tool_approval_item":
        tool.outcome = "paused"
        return
    tool.output = item.output
    if is_function:
        tool.outcome = "cancelled"
    elif field(item.raw_item, "status") == "failed" and tool.outcome is None:
        tool.fail("tool_error")


def note_failure(call: Call) -> None:
    """The SDK turns a tool's exception into text for the model."""
    error = call.arg("error", call.instance)
    if isinstance(tool := current(), Tool) and tool.outcome is None:
        tool.fail(type(error).__name__, str(error))


def start_refused_tool(call: Call) -> Tool | None:
    if isinstance(tool := current(), Tool) and tool.call_id == call.arg("call_id"):
        tool.outcome = "cancelled"
        return None
    return Tool(name=call.arg("tool_name"), call_id=call.arg("call_id"), outcome="cancelled")


def start_unknown_tool(call: Call) -> Tool:
    tool = _tool(call.arg("tool_call"))
    tool.fail("tool_not_found")
    return tool


def finish_with_message(tool: Tool, message: str) -> None:
    tool.output = message


def start_handoff(call: Call) -> Tool:
    tool = _tool(call.arg("run_handoffs")[0].tool_call)  # The SDK ignores any further one.
    tool.state = call.arg("original_input")
    return tool


def finish_handoff(tool: Tool, step: Any) -> None:
    successor, run = field(step.next_step, "new_agent"), enclosing(Run)
    if successor is None:
        tool.fail("tool_error")
    elif run is not None:
        tool.output = run.active_agent = successor.name
        if capturing():
            handoff_history.note_handoff(run, tool.state, step.original_input)


_TOOLS = "agents.run_internal.tool_execution"
_ACTIONS = "agents.run_internal.tool_actions"
_TURNS = "agents.run_internal.turn_resolution"
_COMPACTOR = "agents.memory.openai_responses_compaction_session:OpenAIResponsesCompactionSession"

ADAPTER = Adapter(
    requires=["openai-agents>=0.17.2"],
    origin=AS_LABELLED,  # A run narrows this when it sees a feature that mixes roles.
    patches=[
        # Runner.run and run_sync both come here.
        Patch("agents.run:AgentRunner.run", start_run, finish_run),
        # The background task of run_streamed. Functions are patched where they were imported by name.
        Patch("agents.run:start_streaming", start_streamed_run, finish_streamed_run),
        Patch("agents.run_config:RunInputQueue.add_input", note_live_input, optional=True),
        Patch("agents.tracing.provider:DefaultTraceProvider.create_trace", start_group, finish_group),
        Patch(
            "agents.memory.openai_conversations_session:OpenAIConversationsSession._get_session_id",
            lambda call: Scope(),
            finish_opening_conversation,
        ),
        Patch(
            (f"{_COMPACTOR}.run_compaction", f"{_COMPACTOR}._run_compaction"),
            lambda call: Scope(purpose="compaction"),
        ),
        # Function tools, MCP tools and agents as tools.
        Patch(f"{_TOOLS}:_FunctionToolBatchExecutor._run_single_tool", start_function, finish_tool),
        *(
            Patch(f"{_ACTIONS}:{kind}Action.execute", start_action, finish_tool)
            for kind in ("Computer", "LocalShell", "Shell", "CustomTool", "ApplyPatch")
        ),
        Patch(f"{_TURNS}:execute_handoffs", start_handoff, finish_handoff),
        *(
            Patch(f"{home}:maybe_invoke_function_tool_failure_error_function", note_failure)
            for home in ("agents.tool", _TOOLS)
        ),
        Patch(f"{_ACTIONS}:format_shell_error", note_failure),
        # With a timeout, the only sign of failure is that this error is made.
        Patch("agents.exceptions:ToolTimeoutError.__init__", note_failure),
        # Calls that are answered without running a tool.
        *(
            Patch(f"{home}:resolve_approval_rejection_message", start_refused_tool, finish_with_message)
            for home in (_TURNS, _ACTIONS)
        ),
        Patch(
            f"{_TURNS}:_resolve_tool_not_found_message",
            start_unknown_tool,
            finish_with_message,
            optional=True,
        ),
        *MODEL_PATCHES,
    ],
)
