from pathlib import Path

from tests.contract.facts import Sdk
from tests.contract.suite import contract

TestInstructor = contract(
    Sdk(
        adapter="instructor",
        app=Path(__file__).with_name("instructor_app.py"),
        model="gpt-5-mini",
        api="openai.chat",
        agent_name="Weather",
        lacks={
            "tools": "it offers a tool only to shape the answer",
            "sessions": "the SDK has no session id",
            "users": "the SDK has no user id",
        },
    )
)
