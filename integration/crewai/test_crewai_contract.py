from pathlib import Path

from tests.contract.facts import Sdk
from tests.contract.suite import contract

TestCrewAI = contract(
    Sdk(
        adapter="crewai",
        app=Path(__file__).with_name("crewai_app.py"),
        model="gpt-5-mini",
        api="openai.chat",
        entry_points=("run_on_a_thread", "run_async", "run_for_each", "run_alone", "run_alone_in_a_loop"),
        steps=["invoke_agent Report", "  *prepare", "  *ask", "    invoke_agent assistant", "      chat *"],
        extra_spans={"invoke_agent crew": "a crew's run holds one for each task"},
        lacks={
            "sessions": "only flows and conversations have an id",
            "users": "the SDK has no user id",
            "handoff": "agents delegate, and the work comes back",
            "pausing": "a tool is approved by a hook that blocks; only flows pause",
            "stream_closing": "closing a stream waits for the crew's thread to finish",
            "cancellation": "model calls and tools run on threads, which go on when their run is cancelled",
        },
    )
)
