"""What the model is asked, and what it is to answer, in no provider's terms."""

import json
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property


@dataclass(frozen=True)
class Usage:
    """`input`, `cache_read`, `cache_write` and `output` are disjoint. `reasoning` is part of `output`."""

    input: int = 100
    output: int = 20
    cache_read: int = 0
    cache_write: int = 0
    reasoning: int = 0

    @property
    def all_input(self):
        return self.input + self.cache_read + self.cache_write


@dataclass
class ToolCall:
    name: str
    arguments: dict | str = field(default_factory=dict)  # A string is sent as it is.
    id: str | None = None  # Made up if not given.

    @property
    def text(self):
        return self.arguments if isinstance(self.arguments, str) else json.dumps(self.arguments)


@dataclass
class Reply:
    text: str | Sequence[str] = ""  # A string is streamed word by word, a list piece by piece.
    thinking: str = ""
    tool_calls: Sequence[ToolCall] = ()
    usage: Usage | None = Usage()
    model: str | None = None  # By default the one that was asked for.
    items: Sequence[dict] = ()  # Further Responses output items, as they go on the wire.

    delay: float = 0  # Seconds before the first content. A stream opens at once.
    gap: float = 0  # Seconds between pieces of content.
    # Waits for the event, or if True for `ScriptedModel.release()`. A plain reply waits before its
    # headers, and a stream after `hang_after` pieces of content.
    hang: bool | threading.Event = False
    hang_after: int = 0
    cut_after: int | None = None  # Drops the connection after so many pieces, or half a plain body.
    gzip: bool = False
    status: int = 200  # From 400 up, `text` is the error's message.
    headers: dict[str, str] = field(default_factory=dict)
    body: bytes | None = None  # Sent in place of all that the format would make.

    @property
    def pieces(self):
        return words(self.text) if isinstance(self.text, str) else list(self.text)

    @property
    def whole_text(self):
        return "".join(self.text)


@dataclass
class Request:
    api: str  # openai.chat, openai.responses, openai.compact, anthropic.messages or gemini
    path: str
    headers: dict[str, str]  # Names in lower case.
    body: bytes
    id: str = ""  # The id that its reply carries.
    reply: Reply | None = None
    usage: Usage | None = None  # What the reply reports: None for an error, or an unasked chat stream.

    @cached_property
    def json(self):
        return json.loads(self.body)

    @property
    def text(self):
        return self.body.decode()

    @property
    def model(self):
        if self.api == "gemini":
            return self.path.partition(":")[0].rpartition("/")[2]
        return self.json.get("model", "")

    @property
    def stream(self):
        return ":stream" in self.path if self.api == "gemini" else bool(self.json.get("stream"))

    @property
    def tools(self):
        """The JSON schema of each offered tool's arguments, by the tool's name."""
        offered = [
            each.get("function", each)
            for tool in self.json.get("tools") or ()
            for each in tool.get("functionDeclarations") or tool.get("function_declarations") or [tool]
        ]
        keys = ("parameters", "input_schema", "parametersJsonSchema", "parameters_json_schema")
        return {
            tool.get("name") or tool.get("type"): next((tool[key] for key in keys if key in tool), {})
            for tool in offered
        }


@dataclass
class Frame:
    """One server-sent event."""

    data: dict | str
    event: str | None = None
    content: bool = False

    def encode(self):
        data = self.data if isinstance(self.data, str) else to_json(self.data)
        return ((f"event: {self.event}\n" if self.event else "") + f"data: {data}\n\n").encode()


def to_json(value):
    return json.dumps(value, separators=(",", ":"))


def words(text):
    first, *rest = text.split(" ")
    return [piece for piece in (first, *(f" {word}" for word in rest)) if piece]


def halves(text):
    return [half for half in (text[: len(text) // 2], text[len(text) // 2 :]) if half]
