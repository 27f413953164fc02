"""Reads an answer in HTTP/1. `http.client` would take a tenth of a batch's time, and tracers patch it."""

import math
import re
from collections.abc import Callable
from typing import Any

import msgspec

MAX_HEAD_BYTES = 256 << 10
_STATUS = re.compile(r"HTTP/1\.([01]) +(\d{3})\b")
_BLANK_LINE, _END_OF_LINE = re.compile(rb"\n\r?\n"), re.compile(rb"\r?\n")
_NO_BODY = {"content-length": "0"}
_CHUNK_SIZE = re.compile(rb"[0-9a-fA-F]+")


class NotHttp(OSError):
    """What the server sent is no HTTP answer."""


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


class Answer:
    """Waits for the status and headers at once. `receive` gives the next bytes, or none at the end."""

    def __init__(self, receive: Callable[[], bytes]) -> None:
        self._receive, self._unread = receive, bytearray()
        while True:
            first, *lines = self._until(_BLANK_LINE).decode("latin-1").lstrip().split("\n")
            if not (found := _STATUS.match(first)):
                raise NotHttp
            if int(found[2]) >= 200:  # Any before that only say that the server is at work.
                break
        self.status = int(found[2])
        self.headers = {}
        for line in lines:
            name, _, value = line.partition(":")
            self.headers[name.lower()] = value.strip()
        # Whether the connection can take no further request.
        self.is_last = found[1] == "0" or "close" in self.headers.get("connection", "").lower()

    def read(self, max_bytes: int) -> Response:
        """Read the body, up to `max_bytes`."""
        headers = _NO_BODY if self.status in (204, 304) else self.headers
        if "chunked" in headers.get("transfer-encoding", "").lower():
            body = self._chunks(max_bytes)
        else:
            length = headers.get("content-length", "")
            body = self._take(float(length) if length.isdecimal() else math.inf, max_bytes)
        return Response(self.status, self.headers, bytes(body))

    def _chunks(self, max_bytes: int) -> bytearray:
        body = bytearray()
        while found := _CHUNK_SIZE.match(self._until(_END_OF_LINE)):
            if not (size := int(found[0], 16)):
                while self._until(_END_OF_LINE):  # Trailers.
                    pass
                return body
            body += self._take(size, max_bytes - len(body))
            if len(body) >= max_bytes:
                self.is_last = True
                return body
            self._until(_END_OF_LINE)
        raise NotHttp

    def _take(self, size: float, max_bytes: int) -> bytearray:
        wanted = int(min(size, max_bytes))
        while len(self._unread) < wanted and (piece := self._receive()):
            self._unread += piece
        taken = self._unread[:wanted]
        del self._unread[:wanted]
        self.is_last |= len(taken) < size
        return taken

    def _until(self, end: re.Pattern[bytes]) -> bytearray:
        while not (found := end.search(self._unread)):
            if len(self._unread) > MAX_HEAD_BYTES:
                raise NotHttp
            if not (piece := self._receive()):
                raise ConnectionResetError
            self._unread += piece
        taken = self._unread[: found.start()]
        del self._unread[: found.end()]
        return taken
