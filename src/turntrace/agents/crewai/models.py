"""CrewAI: calls to models that no transport sees, such as test and in-process ones."""

import json
from typing import Any

from msgspec import Raw

from turntrace.adapter import ModelReader, capturing
from turntrace.agents.crewai.tools import requested
from turntrace.model.messages import Prompt, Text


class Reader(ModelReader):
    """It reads no usage: the SDK keeps only a total for the model object, which runs may share."""

    api = "crewai"
    on_the_wire = tuple(
        f"crewai.llms.providers.{name}" for name in ("openai", "anthropic", "bedrock", "gemini")
    )

    def find_model(self) -> Any:
        return self.call.arg("llm")

    def prompt(self) -> Prompt:
        # Whatever the model, the SDK's messages are those of Chat Completions.
        from turntrace.wire.openai.turns import read_entry

        history = [Raw(json.dumps(message, default=lambda _: None)) for message in self.call.arg("messages")]
        return Prompt(history=history, read_entry=read_entry)

    def finish(self, answer: Any) -> None:
        if isinstance(answer, list):
            self.answer(filter(None, map(requested, answer)))
        else:
            text = answer.model_dump_json() if capturing() and hasattr(answer, "model_dump_json") else answer
            self.answer([Text(text)] if isinstance(text, str) else [])
