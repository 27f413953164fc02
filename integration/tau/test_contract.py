from pathlib import Path

from integration.tau.conftest import OFFLINE
from tests.contract.facts import Sdk
from tests.contract.suite import contract

TestTau = contract(
    Sdk(
        adapter="tau",
        app=Path(__file__).with_name("app.py"),
        model="gpt-4.1-mini",
        api="openai.chat",
        agent_name="tau",
        env=OFFLINE,
        lacks={
            "users": "Tau has no user ids",
            "subagents": "Tau has one agent",
            "handoff": "Tau has one agent",
            "approval": "Tau does not wait for approval",
            "pausing": "Tau does not wait for approval",
            "structured_output": "Tau gives text",
            "validation_retry": "Tau gives text",
            "steps": "Tau has no graph",
            "compaction": "coding sessions compact, and the harness does not; see test_sessions.py",
        },
    )
)
