"""DSPy: calls to engines that no transport sees, such as test and in-process ones."""

from typing import Any

from turntrace.adapter import ModelReader, discard
from turntrace.agents.reading import usage_of
from turntrace.model.messages import Message, Part, Prompt, Text, Thinking, ToolCall
from turntrace.wire.normalize import role_of


class EngineCall(ModelReader):
    api = "dspy"
    model_argument = "lm"

    def is_on_the_wire(self) -> bool:
        return isinstance(getattr(self.model, "engine", ""), str)  # DSPy's own engines go by name.

    def prompt(self) -> Prompt | None:
        request = self.call.arg("call").request
        if request is None:
            return None
        system = [Message("system", [Text(request.system)])] if isinstance(request.system, str) else []
        return Prompt.of(system + [Message(role_of(each.role), _parts(each)) for each in request.messages])

    def finish(self, result: Any) -> None:
        if result.cache_hit:
            discard(self.generation)
            return
        usage = usage_of(result.usage.get("prompt_tokens") or 0, result.usage.get("completion_tokens") or 0)
        self.answer([part for response in result.responses for part in _parts(response.message)], usage)


def _parts(message: Any) -> list[Part]:
    parts: list[Part] = []
    for part in message.parts:
        if part.type == "tool_call":
            parts.append(ToolCall(part.name, part.id, part.input))
        elif part.type in ("text", "thinking"):
            parts.append(Text(part.text) if part.type == "text" else Thinking(part.text))
    return parts
