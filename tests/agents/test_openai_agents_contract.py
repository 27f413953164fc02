from pathlib import Path

from tests.contract.facts import Sdk
from tests.contract.suite import contract

TestOpenAIAgents = contract(
    Sdk(
        adapter="openai-agents",
        app=Path(__file__).with_name("openai_agents_app.py"),
        model="gpt-5-mini",
        api="openai.responses",
        entry_points=("run_sync", "run_with_items"),
        unseen_content={"summary": "OpenAI encrypts a compaction"},
        lacks={
            "users": "a run takes no user id",
            "steps": "the SDK has no graphs or retrievers",
            "validation_retry": "an invalid structured answer ends the run",
        },
    )
)
