"""What happens in a realtime voice session, in no provider's terms."""

from typing import Protocol

from turntrace.model.calls import Reply, Request
from turntrace.model.messages import Message, ToolCall, ToolResult

Frame = str | bytes


class Listener(Protocol):
    """Gets a session's events in order. A response is known by its `key` from `begin` to `finish`."""

    def add_message(self, message: Message) -> None:
        """Note a message that the app has added to the conversation."""

    def add_speech(self, key: str, transcript: str | None) -> None:
        """Note that the user has finished speaking. With no `transcript`, `transcribed` is to follow."""

    def transcribed(self, key: str, request: Request, reply: Reply) -> None:
        """Note the separate model call that wrote down what the user said."""

    def add_transcript(self, text: str) -> None:
        """Note words that the user spoke in the present turn, which no separate call was billed for."""

    def begin(self, key: str, request: Request, asked_ns: int, is_aside: bool = False) -> None:
        """Begin a response. `asked_ns` is 0 if unknown. An aside is not part of the conversation."""

    def note_output(self, key: str, is_audio: bool) -> None: ...

    def add_call(self, key: str, call: ToolCall) -> None: ...

    def add_result(self, result: ToolResult) -> None: ...

    def cancel_call(self, call_id: str) -> None: ...

    def finish(self, key: str, reply: Reply, interrupted: bool, end_ns: int = 0) -> None: ...

    def cut_playback(self, heard_ms: int | None) -> None:
        """Note that the user did not hear the latest answer to its end."""


class FrameReader(Protocol):
    def sent(self, frame: Frame) -> None: ...

    def received(self, frame: Frame) -> None: ...

    def close(self) -> None:
        """Finish a response that was only waiting for its usage."""
