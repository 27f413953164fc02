"""Finds, among the parts of a reply, the tools that the provider ran itself."""

from collections.abc import Iterable

from turntrace.model.calls import ProviderTool
from turntrace.model.messages import Part, ToolCall, ToolResult


def provider_tools(parts: Iterable[Part]) -> list[ProviderTool]:
    """Pair each of the provider's own tool calls with its result. Those without ids pair in order."""
    tools: list[ProviderTool] = []
    awaited: dict[str | None, ProviderTool] = {}
    for part in parts:
        if isinstance(part, ToolCall) and part.server_side:
            tools.append(ProviderTool(call=part))
            awaited[part.id] = tools[-1]
        elif isinstance(part, ToolResult):
            if part.id in awaited:
                awaited.pop(part.id).result = part
            elif part.server_side:
                tools.append(ProviderTool(result=part))
    return tools
