"""CrewAI: calls to models that no transport sees, such as test and in-process ones."""

from typing import Any

from turntrace.adapter import ModelReader, capturing
from turntrace.agents.crewai.tools import requested
from turntrace.agents.wire_messages import CHAT, prompt_in
from turntrace.model.messages import Prompt, Text


class Reader(ModelReader):
    """It reads no usage: the SDK keeps only a total for the model object, which runs may share."""

    api = "crewai"
    on_the_wire = tuple(
        f"crewai.llms.providers.{name}" for name in ("openai", "anthropic", "bedrock", "gemini")
    )
    model_argument = "llm"

    def prompt(self) -> Prompt:
        return prompt_in(CHAT, self.call.arg("messages"))

    def finish(self, answer: Any) -> None:
        if isinstance(answer, list):
            self.answer(filter(None, map(requested, answer)))
        else:
            text = answer.model_dump_json() if capturing() and hasattr(answer, "model_dump_json") else answer
            self.answer([Text(text)] if isinstance(text, str) else [])
