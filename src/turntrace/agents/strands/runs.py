"""Strands: the runs of agents, swarms and graphs."""

from typing import Any

from turntrace.adapter import Call, enclosing, is_a
from turntrace.agents.labels import metadata_of, tags_of
from turntrace.agents.reading import listed, prompt_messages, text_of
from turntrace.model import keys
from turntrace.records import Identity, Outcome, Run, Scope, Span, Step

# The trace attributes that have a meaning of their own. The rest are metadata.
_ID_KEYS = (keys.SESSION_ID, keys.USER_ID, keys.TRACE_NAME, keys.TAGS, "langfuse.tags", "tag.tags")

_OUTCOMES: dict[str, Outcome] = {
    "cancelled": "cancelled",
    "checkpoint": "paused",
    "interrupt": "paused",
    "interrupted": "paused",
}


def start_agent(call: Call) -> Run | None:
    agent, scope = call.instance, enclosing(Scope)
    if scope is not None and scope.purpose == "compaction":
        return None  # An agent that only writes the summary.
    run = _run(agent.name, call.arg("prompt"), agent, agent._session_manager)
    # Summaries and recalled memories are sent as the user's text.
    run.mixed_roles = bool(
        getattr(agent.conversation_manager, "_summary_message", None)
        or getattr(agent, "memory_manager", None)
        or getattr(agent, "_context_manager", None)
    )
    return run


def start_team(call: Call) -> Run:
    team = call.instance
    return _run(team.id.removeprefix("default_"), call.arg("task"), team, team.session_manager)


def _run(name: str, given: Any, owner: Any, sessions: Any) -> Run:
    # The SDK's own `session_id` is random without a session manager.
    labels = owner.trace_attributes
    session = getattr(sessions, "session_id", None) or labels.get(keys.SESSION_ID)
    user = labels.get(keys.USER_ID)
    others = {key.removeprefix(keys.METADATA_PREFIX): labels[key] for key in labels if key not in _ID_KEYS}
    ids = Identity(
        session_id=None if session is None else str(session),
        user_id=None if user is None else str(user),
        tags=tags_of(labels.get("langfuse.tags") or labels.get(keys.TAGS) or labels.get("tag.tags")),
        metadata=metadata_of(others),
        name=str(labels.get(keys.TRACE_NAME) or "") or None,
    )
    blocks = [item for item in listed(given) if isinstance(item, dict)]
    return Run(
        name=name,
        input=given if isinstance(given, str) else _prompt(blocks),
        ids=ids,
        resumed=any("interruptResponse" in block or "checkpointResume" in block for block in blocks),
    )


def _prompt(items: list[dict[str, Any]]) -> str | None:
    if items and "role" in items[-1]:
        items = [block for message in prompt_messages(items) for block in message.get("content") or ()]
    return _text(items)


def _text(blocks: list[Any]) -> str | None:
    cited = (each for block in blocks for each in block.get("citationsContent", {}).get("content") or [block])
    return text_of([*cited])


def read_event(span: Span, event: Any) -> None:
    """Set the outcome from the result event, as the app may stop reading there."""
    if (result := event.get("result")) is None:
        return
    status = getattr(result, "stop_reason", None) or getattr(getattr(result, "status", None), "value", None)
    if status is None:
        return
    span.outcome = _OUTCOMES.get(status, "ok")
    if status == "failed" or status.startswith("limit_"):
        span.fail(status)
    elif span.outcome == "ok":
        span.output = _answer(result)


def _answer(result: Any) -> Any:
    """Return an agent's answer, or for a swarm or graph that of the node that ran last."""
    if hasattr(result, "message"):
        return result.structured_output or _text(result.message.get("content") or [])
    results = getattr(result, "results", None)
    if not results:
        return None
    order = getattr(result, "node_history", None) or getattr(result, "execution_order", None)
    last = results.get(order[-1].node_id) if order else next(reversed(results.values()))
    return last and _answer(last.result)


def start_node(call: Call) -> Step | None:
    """Return a step for a node of the app's own. Agents, swarms and graphs have runs instead."""
    node = call.arg("node")
    return None if is_a(node.executor, "Agent", "Swarm", "Graph") else Step(name=node.node_id)


def read_node_event(step: Step, event: Any) -> None:
    if event.get("type") == "multiagent_node_stream":
        read_event(step, event["event"])
