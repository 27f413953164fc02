"""OpenAI Agents' voice sessions. Turns are read at the wire: this names their agent, and times its tools."""

import weakref
from typing import Any

from turntrace.adapter import Call, Patch, VoiceAgent, in_voice_turn, keep_output
from turntrace.agents.reading import field
from turntrace.records import Scope, Tool

_agents: weakref.WeakKeyDictionary[Any, VoiceAgent] = weakref.WeakKeyDictionary()


def enter_session(call: Call) -> Scope[VoiceAgent]:
    if (agent := _agents.get(call.instance)) is None:
        session = weakref.ref(call.instance)
        agent = VoiceAgent(name=lambda: field(field(session(), "_current_agent"), "name"))
        _agents[call.instance] = agent
    return Scope(state=agent)


def start_function(call: Call) -> Tool | None:
    name, call_id = call.arg("function_tool").name, call.arg("context").tool_call_id
    tool = in_voice_turn(Tool(name=name, call_id=call_id, input=call.arg("arguments"), declared=True))
    return tool if tool.parent else None  # Another transport, whose turns we cannot see.


_SESSION = "agents.realtime.session"

PATCHES = [
    Patch(f"{_SESSION}:RealtimeSession.__aenter__,_handle_tool_call", enter_session, optional=True),
    Patch(f"{_SESSION}:invoke_function_tool", start_function, keep_output, optional=True),
]
