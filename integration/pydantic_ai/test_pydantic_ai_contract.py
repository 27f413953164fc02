from importlib.metadata import version
from pathlib import Path

from packaging.version import Version

from tests.contract.facts import Sdk
from tests.contract.suite import contract

LACKS = {
    "handoff": "the app hands over by starting another run",
    "steps": "an agent's graph has only the SDK's own nodes",
}
if Version(version("pydantic-ai-slim")) < Version("2.82"):
    LACKS["users"] = "a run takes no user id"

TestPydanticAI = contract(
    Sdk(
        adapter="pydantic-ai",
        app=Path(__file__).with_name("pydantic_ai_app.py"),
        model="gpt-5-mini",
        api="openai.responses",
        entry_points=("run_sync", "iterate", "run_stream", "stream_nodes"),
        lacks=LACKS,
    )
)
