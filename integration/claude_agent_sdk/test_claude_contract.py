from pathlib import Path

from tests.contract.facts import Sdk
from tests.contract.suite import contract

TestClaudeAgentSdk = contract(
    Sdk(
        adapter="claude-agent-sdk",
        app=Path(__file__).with_name("claude_app.py"),
        model="claude-sonnet-4-5",
        api="anthropic.messages",
        agent_name="claude",
        entry_points=("one_shot", "with_partial_messages"),
        lacks={
            "users": "the SDK has no user id",
            "handoff": "the SDK has subagents only",
            "pausing": "the permission callback is awaited inside the run",
            "steps": "the SDK has no graph or retriever",
            "off_wire": "the CLI always calls a model over HTTP",
            "compaction": "the CLI shows no reply for it, so its usage comes from the CLI's totals",
            "wire": "the CLI makes the requests",
        },
    )
)
