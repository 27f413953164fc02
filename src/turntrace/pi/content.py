"""Pi's messages, as decoded JSON, in our neutral terms."""

import json
from collections.abc import Mapping
from typing import Any

from msgspec import Raw

from turntrace.model.messages import (
    Media,
    Message,
    Part,
    Prompt,
    Summary,
    Text,
    Thinking,
    ToolCall,
    ToolDefinition,
    ToolResult,
)

Json = Mapping[str, Any]


def is_from_user(message: Json) -> bool:
    """Whether the user wrote `message`. Oh My Pi sends its own text in the user's role too."""
    return (
        message.get("role") == "user"
        and not message.get("synthetic")
        and message.get("attribution") != "agent"
    )


def blocks_of(message: Json) -> list[Json]:
    content = message.get("content") or []
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def text_of(message: Json) -> str:
    return "\n".join(block["text"] for block in blocks_of(message) if block.get("text"))


def parts_of(message: Json) -> list[Part]:
    parts: list[Part] = []
    for block in blocks_of(message):
        match block.get("type"):
            case "text" if block.get("text"):
                parts.append(Text(block["text"]))
            case "thinking" if block.get("thinking"):
                parts.append(Thinking(block["thinking"]))
            case "image":
                parts.append(Media("image", block.get("mimeType"), block.get("data")))
            case "toolCall":
                parts.append(ToolCall(block.get("name", ""), block.get("id"), block.get("arguments")))
    return parts


def value_of(message: Json) -> str | list[Message]:
    """Return a prompt's or a tool result's text, or a message if it has images too."""
    parts = parts_of(message)
    return [Message("user", parts)] if any(isinstance(part, Media) for part in parts) else text_of(message)


class Transcript:
    """What the model is sent. Each message is encoded once, however many calls repeat it."""

    def __init__(self) -> None:
        self._entries: list[tuple[Raw, Json | None]] = []

    def add(self, message: Json) -> None:
        # The standard encoder takes the halves of emoji that JavaScript's strings may hold.
        encoded = Raw(json.dumps(message).encode())
        self._entries.append((encoded, message if message.get("role") == "system" else None))

    def replace(self, messages: list[Json], keep: int = 0) -> None:
        del self._entries[keep:]
        for message in messages:
            self.add(message)

    def system_messages(self) -> list[Json]:
        return [system for _, system in self._entries if system]

    def prompt(self) -> Prompt:
        tools: dict[str, Json] = {}
        for system in self.system_messages():
            for tool in system.get("toolsRemoved") or ():
                tools.pop(tool["name"], None)
            tools.update((tool["name"], tool) for tool in system.get("toolsAdded") or ())
        return Prompt(
            history=[encoded for encoded, _ in self._entries],
            read_entry=_read_entry,
            tools=Raw(json.dumps([*tools.values()]).encode()) if tools else None,
            read_tools=_read_tools,
        )


def _read_entry(entry: bytes) -> list[Message]:
    message = json.loads(bytes(entry))
    match message.get("role"):
        case "user" | "assistant" as role if role == "assistant" or is_from_user(message):
            return [Message(role, parts_of(message))]
        case "system":
            return [Message("system", [Text(text) for text in _instructions(message) if text])]
        case "toolResult":
            media = [part for part in parts_of(message) if isinstance(part, Media)]
            failed = bool(message.get("isError"))
            return [Message("tool", [ToolResult(message.get("toolCallId"), text_of(message), media, failed)])]
        case "bashExecution" | "pythonExecution" if not message.get("excludeFromContext"):
            ran = {key: message[key] for key in ("command", "code", "output") if key in message}
            return [Message("tool", [ToolResult(result=ran)])]
    # Summaries and extensions' messages go to the model as the user's, but may quote anything.
    text = message.get("summary") or text_of(message)
    return [Message("user", [Summary(text)])] if text else []


def _instructions(system: Json) -> list[str]:
    texts = [text_of(system)]
    for name, section in (system.get("sections") or {}).items():
        texts.append(f"[section removed: {name}]" if section is None else f"[section: {name}]\n{section}")
    for change, key in (("added", "toolsAdded"), ("removed", "toolsRemoved")):
        if system.get(key):
            texts.append(f"[tools {change}: {', '.join(tool['name'] for tool in system[key])}]")
    return texts


def _read_tools(tools: bytes) -> list[ToolDefinition]:
    return [
        ToolDefinition(tool["name"], tool.get("description"), tool.get("parameters"))
        for tool in json.loads(bytes(tools))
    ]
