"""Which kinds of content a destination must allow before it sees a given value."""

from turntrace.records import Run, Span, Tool

Kinds = frozenset[str]

INPUTS = frozenset({"inputs"})
OUTPUTS = frozenset({"outputs"})
THINKING = frozenset({"thinking"})
TOOL_IO = frozenset({"tool_io"})
SYSTEM_PROMPT = frozenset({"system_prompt"})
ERRORS = frozenset({"errors"})
# For text of unknown or mixed origin, which may quote any part of a conversation.
EVERY_KIND = INPUTS | OUTPUTS | THINKING | TOOL_IO | SYSTEM_PROMPT


def under_tool(span: Span) -> bool:
    """Whether a tool caused this work. One of our processes hands its trace to another from a tool."""
    return span.under_tool or span.trace.parent_is_ours


def needed_for_input(span: Span) -> Kinds:
    if isinstance(span, Tool) or (isinstance(span, Run) and under_tool(span)):
        return TOOL_IO
    # A nested run is handed whatever its caller has gathered, and graph state holds all of it.
    return INPUTS if isinstance(span, Run) and span.run is None else EVERY_KIND


def needed_for_output(span: Span) -> Kinds:
    if isinstance(span, Tool) or (isinstance(span, Run) and under_tool(span)):
        return TOOL_IO
    return OUTPUTS if isinstance(span, Run) else EVERY_KIND
