"""Tells the tool names that the app declared from text that a model wrote in the place of a name or id."""

import re
from functools import lru_cache
from typing import Any

from msgspec.structs import replace

from turntrace.model import keys
from turntrace.model.finished import FinishedSpan
from turntrace.privacy.secrets.tokens import is_pronounceable, looks_random
from turntrace.records import Generation, Tool

UNKNOWN = "unknown_tool"

_IDENTIFIER = re.compile(r"[\w.:/-]{1,128}")
_NO_SUCH_TOOL = re.compile(
    r"unknown[ _](tool|function)|no such tool|not a valid tool"
    r"""|(tool|function)[\s_'"`]*(is |was )?not[ _](found|available|registered)""",
    re.IGNORECASE,
)
_ID_CHARACTERS = re.compile(r"[\w.:|+/=-]+", re.ASCII)
# A stretch between signs that is made of words and numbers alone: alice, alice42, aliceIsIll, ALICE1.
_SPELT = re.compile(
    r"(?<![^\W_])(?:\d*+(?:[A-Za-z][a-z]++|[A-Z]{3,}+)|[a-z](?=[A-Z]))++\d*+[A-Z]?(?![^\W_])", re.ASCII
)
_WORD = re.compile(r"[A-Z][a-z]{2,}|[a-z]{3,}|[A-Z]{3,}(?![a-z])")
# What servers, SDKs and test doubles put into ids, with the stretches of a UUID that are all letters.
_ID_WORD = re.compile(
    r"(tool|function)?(s|u|use|call)?|chatcmpl|srvtoolu|mcptoolu|bdrk|vrtx|mcpr?|ctc|adk|pyd|[a-f]+"
    r"|resp|msg|item|step|turn|auto|load|test|mock|fake",
    re.IGNORECASE,
)


def note_declared(generation: Generation) -> None:
    """Record which of the tools that a reply asks for were listed in its request, if that lists any."""
    prompt, reply = generation.request and generation.request.prompt, generation.reply
    if not (prompt and prompt.tools and reply and reply.tool_calls):
        return
    if listed := _names_in(bytes(prompt.tools), prompt.read_tools):
        generation.declared = {hash(call.name): call.name in listed for call in reply.tool_calls}


def without_model_text(span: FinishedSpan, tool: Tool) -> FinishedSpan:
    """Return the tool's span for a destination that may not see tool arguments."""
    name, call_id = str(tool.name), str(tool.call_id or "0")
    declared = is_declared(tool)
    plain_id = _is_plain_id(call_id, name if declared else "")  # Some servers build the id from the name.
    if declared and plain_id:
        return span
    hidden = replace(span, attributes=span.attributes.copy())
    if not plain_id:
        hidden.attributes.pop(keys.TOOL_CALL_ID, None)
    if not declared:
        hidden.name, hidden.attributes[keys.TOOL_NAME] = f"execute_tool {UNKNOWN}", UNKNOWN
        if hidden.attributes.get(keys.TRACE_NAME) == span.name:
            hidden.attributes[keys.TRACE_NAME] = hidden.name
    return hidden


def is_declared(tool: Tool) -> bool:
    """Go by the request's list of tools and the SDK's, or with neither, by how the call was answered."""
    name, asker = str(tool.name), tool.parent
    listed = asker.declared.get(hash(name)) if isinstance(asker, Generation) else None
    if listed is not None or tool.declared is not None:
        return bool(listed or tool.declared)
    if not _IDENTIFIER.fullmatch(name):
        return False
    failure = f"{tool.error_type}: {str(tool.error_text)[:1000]}" if tool.outcome == "error" else ""
    return not (_NO_SUCH_TOOL.search(failure) or _NO_SUCH_TOOL.search(failure.replace(name, "")))


def _is_plain_id(call_id: str, name: str) -> bool:
    """Whether an id has only numbers, random tokens and known words. An open model may write its own."""
    for stretch in _SPELT.findall(call_id):
        for word in _WORD.findall(stretch):
            if _ID_WORD.fullmatch(word) or word.lower() in name.lower():
                continue
            # Among digits, a short random id often has three or four letters in a row.
            is_likely = len(word) > 5 or is_pronounceable(word.encode())
            if word == stretch or (is_likely and not looks_random(stretch.encode())):
                return False
    return bool(_ID_CHARACTERS.fullmatch(call_id))


@lru_cache(maxsize=16)
def _names_in(tools: bytes, read_tools: Any) -> frozenset[str]:
    names = frozenset(tool.name for tool in read_tools(tools))
    return names | {"computer"} if "computer_use_preview" in names else names
