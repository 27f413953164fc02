"""A model server on loopback that says what it is told to. It needs only the standard library.

    with ScriptedModel([Reply(tool_calls=[ToolCall("add", {"a": 1})]), Reply("Done.")]) as model:
        OpenAI(base_url=model.url + "/v1", api_key="unused")

It speaks OpenAI chat and Responses, Anthropic messages and Gemini generateContent, plain and streamed.
"""

from .script import Reply, Request, ToolCall, Usage
from .server import ScriptedModel

__all__ = ["Reply", "Request", "ScriptedModel", "ToolCall", "Usage"]
