"""CrewAI: crews, lone agents and flows. Its model calls are read at the wire."""

import re

from turntrace.adapter import Adapter, ContentOrigin, Patch, compaction, model_patch
from turntrace.agents.crewai import models, runs, tools

_AGENT = "crewai.agent.core:Agent"
_FLOW = "crewai.flow.flow:Flow"
_UTILITIES = "crewai.utilities.agent_utils"
_EVENTS = "crewai.events.types.tool_usage_events"
# The agent loop has moved between releases, and older ones have two.
_LOOP, _OLD_LOOP = "crewai.agents.agent_executor", "crewai.experimental.agent_executor"
_CREW_LOOP, _PLAN_LOOP = "crewai.agents.crew_agent_executor", "crewai.agents.step_executor"

ADAPTER = Adapter(
    requires=["crewai>=1.14.4"],
    origin=ContentOrigin(
        mixed_roles=True,  # Other tasks' results, memories and knowledge are all sent as the user's text.
        mixed_system=False,
        written_calls=re.compile(r"Action\s*+\d*+\s*+Input"),  # By a model without function calling.
    ),
    pauses=["HumanFeedbackPending"],
    patches=[
        # kickoff_async and the for_each forms come to these two.
        Patch("crewai.crew:Crew.kickoff,akickoff", runs.start_crew, runs.finish_run),
        # Private, but they hold a task's guardrail retries and the conversion of its output too.
        Patch("crewai.task:Task._execute_core,_aexecute_core", runs.start_task, runs.finish_run),
        Patch(f"{_AGENT}.execute_task,aexecute_task", runs.start_assignment, runs.finish_run),
        Patch(f"{_AGENT}.kickoff,kickoff_async", runs.start_agent, runs.finish_run),
        # Every way to start a flow, or a turn of a conversation, comes here.
        Patch(f"{_FLOW}.kickoff_async", runs.start_flow, runs.finish_flow, only=runs.is_apps_flow),
        Patch(f"{_FLOW}.resume_async", runs.start_resumed_flow, runs.finish_flow),
        Patch(f"{_FLOW}._execute_method", runs.start_method, runs.finish_method, only=runs.is_apps_flow),
        Patch("crewai.knowledge.knowledge:Knowledge.query,aquery", runs.start_search, runs.finish_search),
        Patch("crewai.memory.unified_memory:Memory.recall", runs.start_search, runs.finish_search),
        compaction(("crewai.llms.base_llm:BaseLLM.summarize_messages", f"{_UTILITIES}:summarize_messages")),
        Patch(
            (
                f"{_LOOP}:AgentExecutor._execute_single_native_tool_call",
                f"{_OLD_LOOP}:AgentExecutor._execute_single_native_tool_call",
                f"{_CREW_LOOP}:CrewAgentExecutor._execute_single_native_tool_call",
            ),
            tools.start_native,
            tools.finish_native,
        ),
        # Functions are patched where they were imported by name.
        Patch(f"{_PLAN_LOOP}:execute_single_native_tool_call", tools.start_native, tools.finish_native),
        Patch("crewai.tools.tool_usage:ToolUsage.use,ause", tools.start_written, tools.finish_written),
        # Events are made on the tool's thread, but handled later on another.
        Patch(f"{_EVENTS}:ToolUsageErrorEvent.__init__", tools.note_exception),
        Patch(f"{_EVENTS}:ToolSelectionErrorEvent.__init__", tools.note_unknown_tool),
        Patch(
            tuple(f"{home}:handle_tool_failure" for home in (_LOOP, _OLD_LOOP, _CREW_LOOP, _UTILITIES)),
            tools.note_failure,
            optional=True,
        ),
        model_patch(
            (
                *(f"{home}:get_llm_response" for home in (_LOOP, _OLD_LOOP, _CREW_LOOP)),
                f"{_CREW_LOOP}:aget_llm_response",
            ),
            models.Reader,
        ),
    ],
)
