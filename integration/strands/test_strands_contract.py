from pathlib import Path

from tests.contract.facts import Sdk
from tests.contract.suite import contract

TestStrands = contract(
    Sdk(
        adapter="strands",
        app=Path(__file__).with_name("strands_app.py"),
        model="gpt-5-mini",
        api="openai.chat",
        entry_points=("run_sync", "run_with_messages"),
        steps=["invoke_agent graph", "  *prepare", "  invoke_agent assistant", "    chat *"],
        lacks={"handoff": "a swarm's member finishes its own run, and the next one starts another"},
    )
)
