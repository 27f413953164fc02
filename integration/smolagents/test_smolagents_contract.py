from pathlib import Path

from tests.contract.facts import Sdk
from tests.contract.suite import contract

TestSmolagents = contract(
    Sdk(
        adapter="smolagents",
        app=Path(__file__).with_name("smolagents_app.py"),
        model="gpt-5-mini",
        api="openai.chat",
        entry_points=("run_for_full_result", "run_as_function"),
        extra_spans={"execute_tool final_answer": "the model gives its answer through a tool"},
        lacks={
            "sessions": "the SDK has no session id",
            "users": "the SDK has no user id",
            "handoff": "managed agents report back",
            "approval": "the SDK does not ask before it runs a tool",
            "cancellation": "runs are synchronous, and `interrupt` takes effect between steps",
            "steps": "the SDK has no graphs or retrievers",
            "compaction": "the SDK never summarises its memory",
        },
    )
)
