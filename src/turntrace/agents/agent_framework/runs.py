"""Agent Framework: the runs of agents and workflows, and a workflow's steps."""

from operator import attrgetter
from typing import Any

from turntrace.adapter import Call, current, current_state, enclosing, is_a
from turntrace.agents.reading import listed, prompt_messages, text_of
from turntrace.records import Identity, Run, Scope, Span, Step

_RESUMING = ("function_approval_response", "function_result")
_UPDATE = "AgentResponseUpdate"
_PACKAGES = ("agent_framework", "agent_framework_orchestrations")


class _HandedOver:
    """Marks the turn of an agent that the conversation was handed to."""


def start_agent(call: Call) -> Run | None:
    agent, above = call.instance, current()
    if (outer := current_state(Call)) and outer.instance is agent:
        return None  # Agent.run has come down to RawAgent.run.
    name = agent.name or type(agent).__name__
    if above is not None and isinstance(above.state, _HandedOver) and above.run is not None:
        above.run.active_agent = name
        above.run.mixed_roles = above.run.mixed_roles or _mixes_roles(call)
        return None
    given = listed(call.arg("messages"))
    contents = (content for item in given for content in getattr(item, "contents", [item]))
    # Workflows and `as_tool` make up sessions for their agents.
    session = None if enclosing(Run) else call.arg("session")
    return Run(
        name=name,
        input=_prompt(given),
        ids=Identity(session_id=getattr(session, "session_id", None)),
        resumed=any(getattr(each, "type", None) in _RESUMING for each in contents),
        mixed_roles=_mixes_roles(call),
        state=call,
    )


def _mixes_roles(call: Call) -> bool:
    """Whether compaction or a context provider may send tool results or memories in another role."""
    owners = (call.instance, getattr(call.instance, "client", None))
    providers = getattr(call.instance, "context_providers", None) or ()
    return bool(
        call.arg("compaction_strategy")
        or any(getattr(owner, "compaction_strategy", None) for owner in owners)
        or any(not hasattr(provider, "get_messages") for provider in providers)
    )


def finish_agent(run: Run, response: Any) -> None:
    if getattr(response, "user_input_requests", None):
        run.outcome = "paused"
    else:
        run.output = _answer(response)


def start_workflow(call: Call) -> Run | None:
    workflow = call.instance
    if (outer := current_state(Call)) and getattr(outer.instance, "workflow", None) is workflow:
        return None  # It runs as an agent, or as a step of another workflow.
    given, responses = call.arg("message"), call.arg("responses") or {}
    # In a handoff workflow, the user's next prompt comes as the response to a request.
    replies = [each for value in responses.values() if isinstance(value, list) for each in value]
    prompt = _prompt([each for each in replies if hasattr(each, "role")] or listed(given))
    is_chat = any(hasattr(each, "role") for each in listed(given))
    name = workflow.name or "WorkflowBuilder-"
    return Run(
        name="workflow" if name.startswith("WorkflowBuilder-") else name,
        input=prompt if is_chat or given is None or isinstance(given, str) else given,
        resumed=given is None and prompt is None,
    )


def finish_workflow(run: Run, result: Any) -> None:
    waits_for = {type(event.data).__name__ for event in result.get_request_info_events()}
    if waits_for - {"HandoffAgentUserRequest"}:
        run.outcome = "paused"
    elif outputs := result.get_outputs():
        run.output = _last_streamed(outputs) if is_a(outputs[-1], _UPDATE) else _answer(outputs[-1])


def _last_streamed(outputs: list[Any]) -> str | None:
    """Join the last message's pieces. A streamed workflow gives those of all its agents' messages."""
    pieces = [each for each in outputs if is_a(each, _UPDATE) and each.text and each.role != "tool"]
    message = attrgetter("author_name", "message_id")
    return "".join(each.text for each in pieces if message(each) == message(pieces[-1])) or None


def start_executor(call: Call) -> Span | None:
    executor, given = call.instance, call.arg("message")
    kind = type(executor)
    if kind.__name__ == "HandoffAgentExecutor":
        return Scope(state=_HandedOver())
    is_the_frameworks = kind.__module__.partition(".")[0] in _PACKAGES
    if is_the_frameworks and kind.__name__ not in ("FunctionExecutor", "WorkflowExecutor"):
        return None
    return Step(name=executor.id, input=getattr(given, "data", given), state=call)


def start_step(call: Call) -> Step | None:
    return Step(name=call.instance.name, input=call.args or call.kwargs) if enclosing(Run) else None


def _prompt(items: list[Any]) -> str | None:
    return text_of(prompt_messages(items, lambda item: getattr(item, "role", "user") == "user"))


def _answer(value: Any) -> Any:
    """Return the assistant's last text in a response or a conversation, or any other value as it is."""
    messages = listed(getattr(value, "messages", value))
    if not all(hasattr(each, "contents") for each in messages):
        return value
    return next((each.text for each in reversed(messages) if each.role == "assistant" and each.text), None)
