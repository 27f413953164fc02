from pathlib import Path

from tests.contract.facts import Sdk
from tests.contract.suite import contract

TestDspy = contract(
    Sdk(
        adapter="dspy",
        app=Path(__file__).with_name("dspy_app.py"),
        model="gpt-5-mini",
        api="openai.chat",
        entry_points=("run_sync", "run_in_batch"),
        steps=["invoke_agent Rag", "  Passages", "  respond", "    chat *"],
        lacks={
            "stream_closing": "a synchronous stream's program goes on, on its own thread",
            "sessions": "the SDK has no session id",
            "users": "the SDK has no user id",
            "handoff": "modules call each other, and return",
            "approval": "the SDK does not ask before it runs a tool",
            "compaction": "the SDK never summarises a history",
        },
    )
)
