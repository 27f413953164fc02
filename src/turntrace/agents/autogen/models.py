"""AutoGen: calls to model clients that no transport sees, such as test and in-process ones."""

from typing import Any

from turntrace.adapter import ModelReader, discard, end, is_a
from turntrace.agents.reading import usage_of
from turntrace.model.messages import Part, Text, Thinking, ToolCall


class ClientCall(ModelReader):
    api = "autogen"
    on_the_wire = tuple(f"autogen_ext.models.{name}." for name in ("openai", "anthropic", "azure", "ollama"))
    model_argument = "model_client"

    def streams(self) -> bool:
        return bool(self.call.arg("model_client_stream"))

    def each(self, item: Any) -> None:
        if not is_a(item, "CreateResult"):
            self.note_chunk(item.content)
        elif item.cached and is_a(self.model, "ChatCompletionCache"):
            discard(self.generation)
        else:
            parts: list[Part] = [Thinking(item.thought)] if item.thought else []
            if isinstance(item.content, str):
                parts.append(Text(item.content))
            else:
                parts += [ToolCall(each.name, each.id, each.arguments) for each in item.content]
            self.answer(parts, usage_of(item.usage.prompt_tokens, item.usage.completion_tokens))
            end(self.generation)
