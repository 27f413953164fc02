"""Reads an HTTP answer from a connection of ours, up to a size."""

import io
from collections.abc import Callable
from http.client import HTTPResponse, IncompleteRead
from typing import Any

import msgspec


class Response(msgspec.Struct):
    status: int
    headers: dict[str, str]  # By lower-case name.
    body: bytes

    def json(self) -> dict[str, Any]:
        """Return the body's JSON object, or an empty one."""
        try:
            return msgspec.json.decode(self.body, type=dict[str, Any])
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            return {}


class _Incoming(io.RawIOBase):
    def __init__(self, receive: Callable[[], bytes]) -> None:
        self.receive, self._unread = receive, b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._unread or self.receive()
        taken, self._unread = data[: len(buffer)], data[len(buffer) :]
        buffer[: len(taken)] = taken
        return len(taken)


class _Socket(io.BufferedReader):
    """What `HTTPResponse` needs of a socket and of its file."""

    def makefile(self, _mode: str) -> "_Socket":
        return self

    def close(self) -> None:
        """Stay open, so that bytes after the answer can be seen."""


class Answer:
    """Waits for the status and headers at once. `receive` gives the next bytes, or none at the end."""

    def __init__(self, receive: Callable[[], bytes]) -> None:
        self._incoming = _Incoming(receive)
        self._socket = _Socket(self._incoming)
        reply = self._reply = HTTPResponse(self._socket)  # type: ignore[arg-type]
        reply.begin()
        while reply.status < 200:  # These only say that the server is at work.
            reply.headers = None  # type: ignore[assignment]
            reply.begin()
        self.status = reply.status
        self.headers = {name.lower(): value.strip() for name, value in reply.headers.items()}
        # Whether the connection can take no further request. A 204 may send the body that it announces.
        announces_body = self.headers.get("content-length", "0") != "0"
        self.is_last = reply.will_close or (self.status == 204 and announces_body)
        self.is_cut = False  # The server hung up before the end that it had announced.

    def read(self, max_bytes: int) -> Response:
        """Read the body, up to `max_bytes` or until the server hangs up."""
        body = bytearray()
        try:
            while len(body) < max_bytes and (piece := self._reply.read1(max_bytes - len(body))):
                body += piece
            self.is_cut = len(body) < max_bytes and bool(self._reply.length)
        except (IncompleteRead, ConnectionError):
            self.is_cut = True
        self._incoming.receive = bytes  # Look at what has come, and wait for no more.
        self.is_last |= self.is_cut or len(body) == max_bytes or bool(self._socket.peek())
        return Response(self.status, self.headers, bytes(body))
