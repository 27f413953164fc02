"""A subagent's frames lack its output counts and its last reply. The CLI's transcript of it has both."""

import json
from datetime import datetime
from pathlib import Path

from turntrace.adapter import suppress
from turntrace.agents.claude_agent_sdk.agent import Agent, Frame


def replay(agent: Agent, session_id: str) -> bool:
    """Feed `agent` its transcript. Return False if the CLI has yet to write all of it."""
    if agent.task_id is None:
        return True
    projects = Path(agent.launch.folder).expanduser() / "projects"
    last: Frame = {}
    # The CLI may be writing a line, or run as another user.
    with suppress(OSError, ValueError):
        for path in projects.glob(f"*/{session_id}/subagents/agent-{agent.task_id}.jsonl"):
            for line in path.read_bytes().splitlines():
                last = _tell(agent, json.loads(line)) or last
    return agent.run.outcome is not None or last.get("stop_reason") not in (None, "tool_use")


def _tell(agent: Agent, entry: Frame) -> Frame | None:
    if entry.get("type") not in ("assistant", "user"):
        return None
    at = int(datetime.fromisoformat(entry["timestamp"]).timestamp() * 1e9) - agent.run.trace.wall_offset_ns
    # A subagent that is resumed or forked begins with messages that were counted before.
    if at < agent.run.start_ns:
        return None
    (agent.read_reply if entry["type"] == "assistant" else agent.read_results)(entry, at)
    message: Frame = entry["message"]
    return message
