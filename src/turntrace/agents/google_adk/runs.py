"""Google ADK: runs, and the agents inside them."""

from typing import Any

from msgspec import Struct

from turntrace.adapter import Call, enclosing, exported_span, for_thread, reset_outcome
from turntrace.agents.labels import metadata_of
from turntrace.agents.reading import field
from turntrace.records import Identity, Run


class _AgentTurn(Struct):
    agent: Any
    answered: bool = False  # The latest event was its answer, or gave control away.


def ids_of(call: Call) -> Identity:
    session, config = call.arg("session"), call.arg("run_config")
    return Identity(
        session_id=call.arg("session_id") or (session and session.id),
        user_id=call.arg("user_id") or (session and session.user_id),
        metadata=metadata_of((field(config, "labels") or {}) | (field(config, "custom_metadata") or {})),
    )


def start_run(call: Call) -> Run:
    root, message = call.instance.agent, call.arg("new_message")
    answers_a_request = any(part.function_response for part in _parts(message))
    return Run(
        name=root.name,
        input=_text(message),
        # AgentTool makes up a session for its own runner.
        ids=None if enclosing(Run) else ids_of(call),
        resumed=answers_a_request or (message is None and bool(call.arg("invocation_id"))),
        state=_AgentTurn(root),
    )


def start_agent(call: Call) -> Run | None:
    """Return a run for an agent that does part of the work, and none for one that takes over."""
    agent, run = call.instance, exported_span()
    if isinstance(run, Run) and (progress := run.state_as(_AgentTurn)):
        owner = progress.agent
        if agent.name == owner.name or (_converses(owner) and _takes_over(agent)):
            run.active_agent = agent.name
            return None
    return Run(name=agent.name, state=_AgentTurn(agent))


def _takes_over(agent: Any) -> bool:
    has_a_task = getattr(agent, "mode", None) in ("task", "single_turn")
    return not has_a_task and (agent.parent_agent is None or _converses(agent.parent_agent))


def _converses(agent: Any) -> bool:
    """Whether it is an LlmAgent, and not a sequence, loop or graph of others."""
    return hasattr(agent, "disallow_transfer_to_peers")


def read_event(run: Run[_AgentTurn], event: Any) -> None:
    run.state.answered = run.run is not None and _gives_control_away(event)
    if event.partial or event.author == "user":
        return
    if event.error_code == "INVOCATION_ABORTED":
        run.outcome = "cancelled"
    elif event.long_running_tool_ids:
        run.outcome, run.state.answered = "paused", True
    elif event.is_final_response() and (output := _text(event.content) or event.output) is not None:
        run.output, run.state.answered = output, True
        # A retry has made up for a failure, or the model has spoken without waiting for a slow tool.
        reset_outcome(run)
    elif event.error_code:
        run.fail(str(getattr(event.error_code, "value", event.error_code)), event.error_message)


def _gives_control_away(event: Any) -> bool:
    finished = any(each.name == "finish_task" for each in event.get_function_responses())
    return bool(finished or event.actions.transfer_to_agent or event.actions.escalate)


def note_stop(run: Run[_AgentTurn], error: BaseException) -> None:
    """Count a close after the answer or a handoff as success, and let the core judge an exception."""
    if isinstance(error, GeneratorExit):
        if run.state.answered:
            run.outcome = run.outcome or "ok"
    else:
        reset_outcome(run)


def carry_into_thread(call: Call) -> None:
    """Carry our context into the thread of `Runner.run`, which older releases start without one."""
    if "target" in call.kwargs:
        call.replace("target", for_thread(call.arg("target")))


def _parts(content: Any) -> Any:
    return getattr(content, "parts", None) or ()


def _text(content: Any) -> str | None:
    return "".join(part.text for part in _parts(content) if part.text and not part.thought) or None
