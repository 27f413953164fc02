from importlib.metadata import version
from pathlib import Path

from tests.contract.facts import Sdk
from tests.contract.suite import contract

OLD = {"cancellation": "Haystack 2 has no async tools"} if version("haystack-ai").startswith("2.") else {}

TestHaystack = contract(
    Sdk(
        adapter="haystack",
        app=Path(__file__).with_name("haystack_app.py"),
        model="gpt-5-mini",
        api="openai.chat",
        agent_name="Agent",
        entry_points=("run_sync",),
        steps=["invoke_agent pipeline", "  search", "  prompt", "  llm", "    chat *"],
        lacks={
            "sessions": "the SDK has no session id",
            "users": "the SDK has no user id",
            "handoff": "agents are each other's tools",
            "approval": "only Haystack 3 asks, so test_haystack_3.py has it",
            "compaction": "only Haystack 3 summarises, so test_haystack_3.py has it",
            "validation_retry": "only Haystack 3 asks again, so test_haystack_3.py has it",
            "off_wire": "generators share no function to patch",
            **OLD,
        },
    )
)
