from pathlib import Path

from tests.contract.facts import Sdk
from tests.contract.suite import contract

TestLlamaIndex = contract(
    Sdk(
        adapter="llama-index",
        app=Path(__file__).with_name("llama_index_app.py"),
        model="gpt-5-mini",
        api="openai.chat",
        entry_points=("run_with_history",),
        steps=("invoke_agent Answering", "  *find", "    *Notes", "  *write", "    chat *"),
        lacks={
            "users": "a run takes no user id",
            "pausing": "a run stays open while it waits for a human",
            "validation_retry": "an answer that does not fit the class gives a warning and no object",
        },
    )
)
