from pathlib import Path

from tests.contract.facts import Sdk
from tests.contract.suite import contract

TestAutogen = contract(
    Sdk(
        adapter="autogen",
        app=Path(__file__).with_name("autogen_app.py"),
        model="gpt-5-mini",
        api="openai.chat",
        entry_points=("on_messages",),
        lacks={
            "sessions": "the SDK has no session id",
            "users": "the SDK has no user id",
            "handoff": "in a Swarm, each agent's turn is a run of its own",
            "approval": "the SDK does not ask before it runs a tool",
            "validation_retry": "an invalid answer raises",
            "steps": "the nodes of a graph are agents",
            "compaction": "the SDK drops old messages, and never summarises them",
        },
    )
)
