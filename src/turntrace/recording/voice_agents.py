"""What an agent SDK and the tap on its voice connection tell each other."""

from collections.abc import Callable

from msgspec import Struct

from turntrace.recording.activation import CURRENT, current
from turntrace.records import Generation, Tool


class VoiceAgent(Struct, kw_only=True):
    """The state of a `Scope` in which an SDK opens a voice connection, or runs its tools."""

    name: Callable[[], str | None]  # Of the agent that is speaking now.
    # Given if the SDK sends other content as user text: whether the app itself wrote this one.
    is_typed: Callable[[str], bool] | None = None
    # Set by the tap. It gives the response that asked for a tool, and then infers no span for that.
    claim: Callable[[Tool], Generation | None] = lambda tool: None


def voice_agent() -> VoiceAgent | None:
    span = current()
    while span is not None:
        if agent := span.state_as(VoiceAgent):
            return agent
        span = span.parent
    return None


def is_apps_own_task() -> bool:
    """Return whether this code began outside every span. A tool's background task outlives its own."""
    return CURRENT.get() is None


def in_voice_turn(tool: Tool) -> Tool:
    """Put `tool`, which is yet to start, under the spoken response that asked for it, if there is one."""
    if (agent := voice_agent()) is not None:
        tool.parent = agent.claim(tool)
    return tool
