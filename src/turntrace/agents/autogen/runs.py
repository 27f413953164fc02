"""AutoGen: the runs of agents and teams."""

import re
import weakref
from typing import Any

from msgspec import Struct

from turntrace.adapter import Call, current, current_state, end, is_a
from turntrace.agents.reading import listed, prompt_messages, text_in
from turntrace.records import Run, Scope, Span

_CODE_BLOCK = re.compile("```")


class _Doer(Struct, weakref=True):
    """The agent or team that a run stands for."""

    value: Any
    run: Run | None = None


# By team id, until the run ends and drops its state. A team's members may be served by a runtime that
# the app started earlier, so their tasks do not always inherit the run.
_running_teams: weakref.WeakValueDictionary[str, _Doer] = weakref.WeakValueDictionary()


def start_agent(call: Call) -> Run | None:
    agent = call.instance
    if (doer := current_state(_Doer)) and doer.value is agent:
        return None  # `run` or a team has come down to `on_messages_stream`.
    given = call.kwargs.get("task") or call.arg("messages")
    return _agent_run(agent, _prompt(given), resumed=not given)


def _agent_run(agent: Any, prompt: str | None, resumed: bool = False) -> Run:
    return Run(
        name=agent.name,
        input=prompt,
        resumed=resumed,
        # Memories, and whatever other kinds of agent gather, are sent as system messages.
        mixed_system=not is_a(agent, "AssistantAgent") or bool(agent._memory),
        written_calls=_CODE_BLOCK if is_a(agent, "CodeExecutorAgent") else None,
        state=_Doer(agent),
    )


def start_team(call: Call) -> Run:
    team, task = call.instance, call.kwargs.get("task")
    doer = _Doer(team)
    doer.run = Run(
        name=getattr(team, "name", None) or type(team).__name__,
        input=_prompt(task),
        resumed=task is None,
        mixed_system=True,  # The manager is told the whole conversation, to pick a speaker.
        state=doer,
    )
    if not team._is_running:
        _running_teams[team._team_id] = doer
    return doer.run


def start_turn(call: Call) -> Span | None:
    member = call.instance
    team = _running_teams.get(member.id.key)
    if team is None or team.run is None or team.run.ended:
        return None
    agent = getattr(member, "_agent", None)
    speaks = is_a(call.arg("message"), "GroupChatRequestPublish")
    if not speaks or agent is None or is_a(agent, "Team", "UserProxyAgent"):
        return Scope(parent=team.run)
    run = _agent_run(agent, text_in(member._message_buffer))
    run.parent = team.run
    return run


def note_message(call: Call) -> None:
    """Take what a team's member says as its run's output."""
    run, message = current(), call.arg("message")
    if isinstance(run, Run) and (doer := run.state_as(_Doer)) and doer.value is call.instance._agent:
        _keep_answer(run, [message])


def read_result(run: Run, result: Any) -> None:
    """End the run at its result, as AutoGen itself leaves a stream there without closing it."""
    if is_a(result, "TaskResult", "Response"):
        _keep_answer(run, result.messages if is_a(result, "TaskResult") else [result.chat_message])
        end(run)


def _keep_answer(run: Run, messages: list[Any]) -> None:
    if last := next((each for each in reversed(messages) if is_a(each, "BaseChatMessage")), None):
        run.output = last.content if is_a(last, "StructuredMessage") else text_in([last])
        # What no model wrote may be a tool's result, the output of code or the user's own words.
        run.output_is_state = last.models_usage is None and last.source != "MagenticOneOrchestrator"


def _prompt(task: Any) -> str | None:
    if isinstance(task, str):
        return task
    messages = listed(task)

    def is_users(message: Any) -> bool:
        return (
            is_a(message, "BaseChatMessage")
            and not is_a(message, "ToolCallSummaryMessage")
            and message.models_usage is None
            and message.source == messages[-1].source
        )

    return text_in(prompt_messages(messages, is_users))
