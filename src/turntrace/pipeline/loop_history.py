"""Reads from a request's history what tells one hand-written loop from another."""

import re
import zlib

from msgspec import Struct

from turntrace.model.messages import Message, Prompt, Text, ToolCall, ToolResult

# How many entries, such as a reminder or an image, a loop may add after its tool results.
MAX_TRAILING_ENTRIES = 2
# Quotes inside a JSON string are escaped, so this is found only in an entry's structure.
_SYSTEM_ROLE = re.compile(rb'"role"\s*:\s*"(?:system|developer)"')


class Checksums(Struct):
    """System text is kept apart from the conversation, as many loops put a clock or a counter in it."""

    system: int
    conversation: list[int]  # Of the first n other entries, for each n.


def checksums_of(prompt: Prompt) -> Checksums:
    found = Checksums(zlib.crc32(prompt.system or b""), [0])
    for entry in prompt.history:
        if _SYSTEM_ROLE.search(entry):
            found.system = zlib.crc32(entry, found.system)
        else:
            found.conversation.append(zlib.crc32(entry, found.conversation[-1]))
    return found


def tools_checksum(prompt: Prompt) -> int:
    return zlib.crc32(prompt.tools or b"")


def ends_with_user(prompt: Prompt) -> bool:
    return any(m.role == "user" for entry in prompt.history[-1:] for m in prompt.read_entry(entry)[-1:])


def newest_results(prompt: Prompt) -> list[ToolResult]:
    """Return the tool results that follow the model's last message."""
    results: list[ToolResult] = []
    for depth, entry in enumerate(reversed(prompt.history)):
        messages = prompt.read_entry(entry)
        found = [p for m in messages for p in m.parts if isinstance(p, ToolResult) and not p.server_side]
        if not found and (depth >= MAX_TRAILING_ENTRIES or any(m.role == "assistant" for m in messages)):
            break
        results += reversed(found)
    return results[::-1]


def newest_calls(prompt: Prompt, count: int) -> list[ToolCall]:
    """Return the last `count` tool calls. Each call and each result may be an entry of its own."""
    calls: list[ToolCall] = []
    for entry in reversed(prompt.history[-2 * (count + MAX_TRAILING_ENTRIES) :]):
        parts = [part for message in prompt.read_entry(entry) for part in message.parts]
        calls[:0] = [part for part in parts if isinstance(part, ToolCall) and not part.server_side]
        if len(calls) >= count:
            break
    return calls[-count:]


def newest_user_text(prompt: Prompt) -> str | None:
    for entry in reversed(prompt.history):
        for message in reversed(prompt.read_entry(entry)):
            is_prompt = message.role == "user" and not any(isinstance(p, ToolResult) for p in message.parts)
            if is_prompt and (text := text_of(message)):
                return text
    return None


def text_of(message: Message) -> str:
    return "\n".join(part.text for part in message.parts if isinstance(part, Text))
