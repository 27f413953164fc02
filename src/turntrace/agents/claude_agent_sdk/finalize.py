"""Ends finished prompts, once their subagents' and compactions' counts are known."""

from time import sleep

from turntrace.adapter import guard, start_thread
from turntrace.agents.claude_agent_sdk import totals, transcripts
from turntrace.agents.claude_agent_sdk.agent import Agent, Tokens, tokens_of

# The CLI writes its transcripts a moment late, or never if it is told to keep none.
_PAUSE_SECONDS = (0.05, 0.05, 0.1, 0.2, 0.6)


def end_runs(agents: list[Agent], session_id: str, reported: dict[str, Tokens]) -> None:
    """End the agents' runs now, or on a thread if a transcript has to be waited for."""

    def unfinished(among: list[Agent]) -> list[Agent]:
        with guard("reading a subagent's transcript"):
            return [agent for agent in among if not transcripts.replay(agent, session_id)]
        return []

    def wait_for(late: list[Agent]) -> None:
        for pause in _PAUSE_SECONDS:
            if late:
                sleep(pause)
                late = unfinished(late)
        with guard("adding up a prompt's tokens"):
            for agent in late:
                _recall_last_reply(agent)
            totals.reconcile(agents, next(each for each in reversed(agents) if not each.task_id), reported)
        for agent in reversed(agents):
            with guard("ending a run"):
                agent.finish()

    late = unfinished(agents)
    if not (late and start_thread(lambda: wait_for(late), "turntrace-claude", daemon=False)):
        wait_for(late)


def end_early(subagent: Agent, main: Agent, session_id: str) -> None:
    """End a finished subagent before its prompt ends, and leave its counts with `main` for the totals."""
    if not transcripts.replay(subagent, session_id):
        _recall_last_reply(subagent)
    for call in subagent.calls:
        main.forgotten[call.model] += tokens_of(call.final_usage)
    subagent.finish()


def _recall_last_reply(agent: Agent) -> None:
    """Add a subagent's last call from its report, for when the transcript lacks it."""
    report = agent.report or {}
    if report.get("usage") and (not agent.calls or agent.calls[-1].reply.tool_calls):
        model = agent.calls[-1].model if agent.calls else report.get("resolvedModel")
        if model:
            call = agent.open_call(agent.latest_ns, model=model)
            call.span.end_ns, call.blocks = agent.run.end_ns, report.get("content") or []
            call.count(report["usage"], "end_turn")
