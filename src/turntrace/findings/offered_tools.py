"""How much of a request each tool's definition takes, so that those never used can be named."""

from collections.abc import Callable
from functools import lru_cache

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from turntrace.model import keys
from turntrace.model.finished import Attributes, FinishedSpan
from turntrace.model.messages import ToolDefinition
from turntrace.records import Generation
from turntrace.wire.decoding import read_list


class OfferedTools:
    def __init__(self, label: Callable[[str], str]) -> None:
        self._label = label
        self._sizes = lru_cache(maxsize=16)(self._measure)

    def added_to(self, span: FinishedSpan, call: Generation) -> FinishedSpan:
        prompt, body = call.request and call.request.prompt, call.exchange.request_body
        if not (prompt and prompt.tools and body and call.reply):
            return span
        attributes: Attributes = {
            keys.REQUEST_BYTES: len(body),
            keys.OFFERED_TOOLS: self._sizes(bytes(prompt.tools), prompt.read_tools),
        }
        if names := {each.name for each in call.reply.tool_calls if call.declared.get(hash(each.name))}:
            attributes[keys.REQUESTED_TOOLS] = sorted(map(self._label, names))
        return replace(span, attributes=span.attributes | attributes)

    def _measure(self, tools: bytes, read_tools: Callable[[Raw], list[ToolDefinition]]) -> str:
        sizes = {}
        for element in read_list(tools) or ():
            definitions = read_tools(Raw(b"[%b]" % bytes(element)))
            for tool in definitions:  # Gemini has many in one element.
                # A provider's own tool has neither, and no reply asks the client for it.
                if tool.description is not None or tool.parameters is not None:
                    size = len(element if len(definitions) == 1 else msgspec.json.encode(tool))
                    sizes[self._label(tool.name)] = size
        return msgspec.json.encode(sizes).decode()
