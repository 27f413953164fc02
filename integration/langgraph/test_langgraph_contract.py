from pathlib import Path

from tests.contract.facts import Sdk
from tests.contract.suite import contract

TestLangGraph = contract(
    Sdk(
        adapter="langgraph",
        app=Path(__file__).with_name("langgraph_app.py"),
        model="gpt-5-mini",
        api="openai.responses",
        entry_points=("invoke", "batch", "stream_updates", "stream_events"),
        steps=("invoke_agent {agent}", "  *retrieve", "    *Almanac", "  *write", "    chat *"),
        extra_spans={
            "*reception": "the node of the app's own that hands off",
            "invoke_agent specialist": "an agent that is a node of a graph has a run inside the graph's",
        },
    )
)
