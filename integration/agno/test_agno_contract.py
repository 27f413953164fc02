from pathlib import Path

from tests.contract.facts import Sdk
from tests.contract.suite import contract

TestAgno = contract(
    Sdk(
        adapter="agno",
        app=Path(__file__).with_name("agno_app.py"),
        model="gpt-5-mini",
        api="openai.chat",
        entry_points=("run_sync", "stream_sync", "run_with_messages"),
        steps=(
            "invoke_agent flow",
            "  *prepare",
            "  *answer",
            "    invoke_agent assistant",
            "      *find",
            "      chat *",
        ),
        lacks={
            "handoff": "a team delegates to its members, which are subagents",
            "validation_retry": "an answer that does not fit the schema is given back as text",
        },
    )
)
