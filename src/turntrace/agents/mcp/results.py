"""How a tool call went. Version 1 spells fields as the wire does, and version 2 in snake case."""

from typing import Any

from turntrace.agents import reading
from turntrace.records import Span

METHOD_KEY = "mcp.method.name"
CALL = "tools/call"


def field(value: Any, *spellings: str) -> Any:
    found = (reading.field(value, name) for name in spellings)
    return next((each for each in found if each is not None), None)


def note_outcome(tool: Span, result: Any) -> None:
    if field(result, "is_error", "isError"):
        tool.fail("tool_error", reading.text_in([result]))
    elif field(result, "result_type", "resultType") == "input_required":
        tool.outcome = "paused"


def note_result(tool: Span, result: Any) -> None:
    note_outcome(tool, result)
    blocks = field(result, "content") or ()
    only_text = all(field(block, "type") == "text" for block in blocks)
    structured = field(result, "structured_content", "structuredContent")
    tool.output = (reading.text_in([result]) or structured) if only_text else blocks


def note_exception(tool: Span, error: BaseException) -> None:
    if isinstance(error, Exception):
        tool.fail_with(error)
    elif tool.outcome == "paused":
        tool.outcome = None  # It was stopped while it waited for input.
