"""Strands Agents: tools, and where to patch."""

from typing import Any

from turntrace.adapter import AS_LABELLED, Adapter, Call, Patch, compaction, current, keep_output, model_patch
from turntrace.agents.strands import models, runs
from turntrace.records import Step, Tool


def start_tool(call: Call) -> Tool | None:
    use = call.arg("tool_use")
    if use["name"] == getattr(call.arg("structured_output_context"), "expected_tool_name", None):
        return None  # The model's structured answer, which only looks like a tool call.
    tools = call.arg("agent").tool_registry
    declared = use["name"] in tools.registry or use["name"] in tools.dynamic_tools
    return Tool(name=use["name"], call_id=use.get("toolUseId"), input=use.get("input"), declared=declared)


def read_tool_event(tool: Tool, event: Any) -> None:
    if "tool_interrupt_event" in event:
        tool.outcome = "paused"
    elif "tool_cancel_event" in event:
        tool.outcome = "cancelled"
    elif (result := event.get("tool_result")) is not None:
        blocks = [block.get("text", block.get("json", block)) for block in result.get("content") or ()]
        tool.output = blocks[0] if len(blocks) == 1 else blocks
        if result.get("status") != "error":
            tool.outcome = tool.outcome or "ok"
        elif (error := getattr(event, "exception", None)) is not None:
            tool.fail_with(error)
        elif tool.outcome is None:
            tool.fail("tool_error")


def start_search(call: Call) -> Step | None:
    return Step(name="search_memory", kind="retriever", input=call.arg("query")) if current() else None


_AGENT = "strands.agent.agent:Agent"
_SUMMARIZER = "strands.agent.conversation_manager.summarizing_conversation_manager"

ADAPTER = Adapter(
    requires=["strands-agents>=1.45"],
    origin=AS_LABELLED,  # A run narrows this when it sees a feature that mixes roles.
    patches=[
        # Calling the agent, and invoke_async, both come here.
        Patch(f"{_AGENT}.stream_async", runs.start_agent, each=runs.read_event),
        Patch(f"{_AGENT}.structured_output_async", runs.start_agent, keep_output, optional=True),
        Patch("strands.multiagent.swarm:Swarm.stream_async", runs.start_team, each=runs.read_event),
        Patch("strands.multiagent.graph:Graph.stream_async", runs.start_team, each=runs.read_event),
        Patch("strands.multiagent.graph:Graph._execute_node", runs.start_node, each=runs.read_node_event),
        Patch("strands.tools.executors._executor:ToolExecutor._stream", start_tool, each=read_tool_event),
        Patch("strands.memory.memory_manager:MemoryManager.search", start_search, keep_output),
        compaction(f"{_SUMMARIZER}:SummarizingConversationManager._generate_summary"),
        # The context manager's ways to summarize.
        compaction("strands.models.model:Model.summarize", optional=True),
        compaction("strands.models.anthropic:AnthropicModel.summarize", optional=True),
        compaction("strands._context_manager.modes.agentic.agentic_context:generate_summary", optional=True),
        model_patch(
            (
                "strands.models._model_proxy:ModelProxy.stream",
                "strands.event_loop.event_loop:stream_messages",
            ),
            models.StrandsCall,
        ),
    ],
)
