"""Splits a request into the elements that a provider caches, in the provider's order."""

import re
from typing import Any

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from turntrace.model.findings import Cause
from turntrace.model.messages import present
from turntrace.wire.decoding import read_list, read_object, read_value

_MARKER_KEYS = ("cache_control", "cachePoint", "prompt_cache_breakpoint")
# Quotes inside a JSON string are escaped, so these are found only in a request's structure.
_MARKER = re.compile(rb'"(?:cache_control|cachePoint|prompt_cache_breakpoint)"\s*:\s*\{')
_ROLE = re.compile(rb'"role"\s*:\s*"(\w+)"')
_DEFERRED = re.compile(rb'"defer_loading"\s*:\s*true')
_TEXT_TYPES = ("text", "input_text")


# Where requests keep each part. Of several paths, a request has one.
_TOOLS = ("tools", "functions", "toolConfig.tools")
_SYSTEM = ("system", "instructions", "systemInstruction", "system_instruction")
_MESSAGES = ("messages", "input", "contents")
# Each format's settings that spoil the cache when they change.
_OPENAI_SETTINGS = ("prompt_cache_key", "service_tier")
_SETTINGS = {
    "anthropic.messages": ("speed", "tool_choice", "thinking", "output_config", "output_format"),
    "openai.chat": (*_OPENAI_SETTINGS, "response_format", "reasoning_effort", "verbosity"),
    "openai.responses": (*_OPENAI_SETTINGS, "text", "reasoning.effort", "prompt.id", "prompt.version"),
    "gemini.generate": ("cachedContent", "cached_content"),
    "bedrock.converse": ("toolConfig.toolChoice", "additionalModelRequestFields.thinking", "outputConfig"),
}
FORMATS = frozenset(_SETTINGS)


class Element(Struct, gc=False):
    path: str
    json: bytes  # Without cache markers.
    marked: bool = False  # A marker is in it or right after it.

    @property
    def role(self) -> bytes:
        found = _ROLE.search(self.json)
        return found[1] if found else b""


class Section(Struct):
    cause: Cause
    elements: list[Element]

    @property
    def size(self) -> int:
        return sum(len(each.json) for each in self.elements)


class Prefix(Struct, kw_only=True):
    tools: Section
    system: Section
    settings: dict[str, bytes]
    messages: Section
    marks_all: bool  # A marker at the top level, which stands for one on the last block.
    stored_history: bytes  # The id of a response or conversation, whose messages the provider keeps.

    @property
    def sections(self) -> tuple[Section, Section, Section]:
        return self.tools, self.system, self.messages

    @property
    def size(self) -> int:
        return sum(section.size for section in self.sections)

    @property
    def head_size(self) -> int:
        return self.tools.size + self.system.size

    @property
    def head_hash(self) -> int:
        return hash(tuple(each.json for each in self.tools.elements + self.system.elements))

    def last_marker(self) -> tuple[int, int] | None:
        """Return the number of the last marker's section, and how many of its elements it covers."""
        if self.marks_all:
            return 2, len(self.messages.elements)
        for number, section in reversed([*enumerate(self.sections)]):
            for count, element in reversed([*enumerate(section.elements, 1)]):
                if element.marked:
                    return number, count
        return None


def read_prefix(api: str, body: bytes | None) -> Prefix:
    fields = read_object(body or b"") or {}
    # A deferred tool stays out of the prompt until a search finds it.
    tools = [each for each in _elements(fields, _TOOLS) if not _DEFERRED.search(each.json)]
    system, messages = _elements(fields, _SYSTEM), _elements(fields, _MESSAGES)
    while messages and messages[0].role in (b"system", b"developer"):
        system.append(messages.pop(0))
    return Prefix(
        tools=Section("tools_changed", [inner for each in tools for inner in _declarations(each)]),
        system=Section("system_changed", system),
        settings={path: bytes(raw) for path in _SETTINGS[api] if (raw := _at(fields, path))},
        messages=Section("messages_changed", messages),
        marks_all=_at(fields, "cache_control") is not None,
        stored_history=bytes(_at(fields, "previous_response_id") or _at(fields, "conversation") or b""),
    )


def without_input(prefix: Prefix) -> Prefix:
    """Return the parts that a request must send again even when the provider keeps its history."""
    instructions = [each for each in prefix.system.elements if each.path == "instructions"]
    return replace(
        prefix, system=Section("system_changed", instructions), messages=Section("messages_changed", [])
    )


def canonical(json: bytes) -> bytes:
    """Write an element so that those which a provider reads alike are equal. Key order is kept."""
    return msgspec.json.encode(_plain(read_value(json)))


def _at(fields: dict[str, Raw], path: str) -> Raw | None:
    name, _, inner = path.partition(".")
    if name not in fields:
        return None
    return _at(read_object(fields[name]) or {}, inner) if inner else present(fields[name])


def _elements(fields: dict[str, Raw], paths: tuple[str, ...]) -> list[Element]:
    for path in paths:
        if raw := _at(fields, path):
            is_list = memoryview(raw)[0] == ord("[")
            return _listed(path, raw) if is_list else [Element(path, bytes(raw))]
    return []


def _listed(path: str, raw: Raw) -> list[Element]:
    elements: list[Element] = []
    for index, json in enumerate(map(bytes, read_list(raw) or ())):
        if b"cache" not in json or not _MARKER.search(json):
            elements.append(Element(f"{path}[{index}]", json))
        elif (bare := canonical(json)) != b"{}":
            elements.append(Element(f"{path}[{index}]", bare, marked=True))
        elif elements:  # Bedrock's marker is an element of its own.
            elements[-1].marked = True
    return elements


def _declarations(tool: Element) -> list[Element]:
    """Return the functions that one of Gemini's tools holds, or any other tool itself."""
    if b"eclarations" in tool.json[:40]:
        for name, raw in (read_object(tool.json) or {}).items():
            if name in ("functionDeclarations", "function_declarations"):
                return _listed(f"{tool.path}.{name}", raw)
    return [tool]


def _plain(value: Any) -> Any:
    """Drop markers, and write a lone text block as a string: SDKs switch forms to attach a marker."""
    if isinstance(value, list):
        blocks = [block for block in map(_plain, value) if block != {}]
        return blocks[0] if len(blocks) == 1 and isinstance(blocks[0], str) else blocks
    if not isinstance(value, dict):
        return value
    fields = {key: inner for key, inner in value.items() if key not in _MARKER_KEYS}
    if fields.keys() == {"type", "text"} and fields["type"] in _TEXT_TYPES:
        return fields["text"]
    if "content" in fields:
        fields["content"] = _plain(fields["content"])
    return fields
