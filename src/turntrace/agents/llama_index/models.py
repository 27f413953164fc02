"""LlamaIndex: an agent's calls to models that no transport sees, such as test and in-process ones."""

from typing import Any

from turntrace.adapter import ModelReader
from turntrace.model.messages import Message, Part, Prompt, Text, Thinking, ToolCall
from turntrace.wire.normalize import chat_message


class Reader(ModelReader):
    api = "llama-index"
    on_the_wire = tuple(f"llama_index.llms.{name}." for name in ("openai", "anthropic", "google_genai"))

    def find_model(self) -> Any:
        return self.call.instance.llm

    def model_name(self) -> object:
        return vars(self.model).get("model") or vars(self.model).get("model_name")

    def prompt(self) -> Prompt:
        return Prompt.of([_message(each) for each in self.call.arg("current_llm_input")])

    def finish(self, response: Any) -> None:
        # A response has no field for usage: each model puts its own counts, or guesses, where it likes.
        self.answer(_parts(response.message))


def _message(message: Any) -> Message:
    role = message.role.value.replace("chatbot", "assistant")
    return chat_message(role, message.additional_kwargs.get("tool_call_id"), _parts(message))


def _parts(message: Any) -> list[Part]:
    parts: list[Part] = []
    for block in message.blocks:
        if block.block_type == "text" and block.text:
            parts.append(Text(block.text))
        elif block.block_type == "thinking" and block.content:
            parts.append(Thinking(block.content))
        elif block.block_type == "tool_call":
            parts.append(ToolCall(block.tool_name, block.tool_call_id, block.tool_kwargs))
    return parts
