"""Reads an answer in HTTP/1. `http.client` would take a tenth of a batch's time, and tracers patch it."""

import math
import re
from collections.abc import Callable, Iterator
from typing import Any

import msgspec

MAX_HEAD_BYTES = 256 << 10
_STATUS = re.compile(r"HTTP/1\.([01]) +(\d{3})\b")
_BLANK_LINE, _END_OF_LINE = re.compile(rb"\n\r?\n"), re.compile(rb"\r?\n")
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
        self.is_cut = False  # The server hung up before the end that it had announced.

    def read(self, max_bytes: int) -> Response:
        """Read the body, up to `max_bytes` or until the server hangs up."""
        body, size = bytearray(), 0.0
        try:
            for size in self._part_sizes():
                wanted = int(min(size, max_bytes - len(body)))
                while len(self._unread) < wanted:
                    self._receive_more()
                body += self._unread[:wanted]
                del self._unread[:wanted]
                if wanted < size:
                    self.is_last = True
                    break
        except ConnectionError:
            body += self._unread
            self.is_last, self.is_cut = True, size != math.inf
        self.is_last |= bool(self._unread)  # The rest of it would be taken for the next answer.
        return Response(self.status, self.headers, bytes(body))

    def _part_sizes(self) -> Iterator[float]:
        """Yield the size of the body, or of each chunk, for the caller to read. Infinity means to the end."""
        if self.status in (204, 304):
            self.is_last |= self.headers.get("content-length", "0") != "0"  # A body may follow all the same.
            return
        if "chunked" not in self.headers.get("transfer-encoding", "").lower():
            length = self.headers.get("content-length", "")
            yield float(length) if length.isdecimal() else math.inf
            return
        while found := _CHUNK_SIZE.match(self._until(_END_OF_LINE)):
            if not (size := int(found[0], 16)):
                while self._until(_END_OF_LINE):  # Trailers.
                    pass
                return
            yield size
            self._until(_END_OF_LINE)
        raise NotHttp

    def _until(self, end: re.Pattern[bytes]) -> bytearray:
        while not (found := end.search(self._unread)):
            if len(self._unread) > MAX_HEAD_BYTES:
                raise NotHttp
            self._receive_more()
        taken = self._unread[: found.start()]
        del self._unread[: found.end()]
        return taken

    def _receive_more(self) -> None:
        if not (piece := self._receive()):
            raise ConnectionResetError
        self._unread += piece
