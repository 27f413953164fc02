"""AutoGen AgentChat: tools, and where to patch."""

from typing import Any

from turntrace.adapter import Adapter, Call, ContentOrigin, Patch, current, model_patch
from turntrace.agents.autogen import models, runs
from turntrace.records import Scope, Tool


def start_tool(call: Call) -> Tool:
    request = call.arg("tool_call")
    return Tool(name=request.name, call_id=request.id, input=request.arguments)


def finish_tool(tool: Tool, request_and_result: Any) -> None:
    result = request_and_result[1]
    tool.output = result.content
    if result.is_error and tool.outcome is None:
        tool.fail("tool_error", result.content)


def start_function(call: Call) -> Scope | None:
    tool = current()
    if not isinstance(tool, Tool) or tool.name != call.instance.name:
        return None
    tool.declared = True
    return Scope()


def note_failure(function: Scope, error: BaseException) -> None:
    """Record the exception's type, which the tool's result lacks."""
    if isinstance(error, Exception) and function.parent is not None:
        function.parent.fail_with(error)


def start_code(call: Call) -> Tool:
    code = "\n\n".join(block.code for block in call.arg("code_blocks"))
    return Tool(name="execute_code", input=code, declared=True)


def finish_code(tool: Tool, result: Any) -> None:
    tool.output = result.output
    if result.exit_code:
        tool.fail("tool_error", result.output)


_AGENTS, _TEAMS = "autogen_agentchat.agents", "autogen_agentchat.teams._group_chat"
_BASE = f"{_AGENTS}._base_chat_agent:BaseChatAgent"
_ASSISTANT = f"{_AGENTS}._assistant_agent:AssistantAgent"
_CODER = f"{_AGENTS}._code_executor_agent:CodeExecutorAgent"
_SOCIETY = f"{_AGENTS}._society_of_mind_agent:SocietyOfMindAgent"

ADAPTER = Adapter(
    requires=["autogen-agentchat>=0.6.2"],
    # What other agents say, their tools' results included, is sent as the user's text and stays in memory.
    origin=ContentOrigin(mixed_roles=True, mixed_system=False),
    patches=[
        Patch(f"{_BASE}.run", runs.start_agent, runs.read_result),
        Patch(f"{_BASE}.run_stream", runs.start_agent, each=runs.read_result),
        # `on_messages` comes here too.
        *(
            Patch(f"{kind}.on_messages_stream", runs.start_agent, each=runs.read_result)
            for kind in (_ASSISTANT, _CODER, _SOCIETY)
        ),
        Patch(f"{_TEAMS}._base_group_chat:BaseGroupChat.run_stream", runs.start_team, each=runs.read_result),
        # Every member of a team and its manager get their messages here, whatever their class.
        Patch(f"{_TEAMS}._sequential_routed_agent:SequentialRoutedAgent.on_message_impl", runs.start_turn),
        Patch(f"{_TEAMS}._chat_agent_container:ChatAgentContainer._log_message", runs.note_message),
        Patch(f"{_ASSISTANT}._execute_tool_call", start_tool, finish_tool),
        Patch("autogen_core.tools._base:BaseTool.run_json", start_function, raised=note_failure),
        Patch(f"{_CODER}.execute_code_block", start_code, finish_code),
        *(model_patch(f"{kind}._call_llm", models.ClientCall) for kind in (_ASSISTANT, _CODER)),
    ],
)
