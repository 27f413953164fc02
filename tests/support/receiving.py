"""What the stand-in backends share: a record of every request, scripted faults, and the spans."""

import gzip
import json
import socket
import struct
import threading
import zlib
from dataclasses import dataclass, field

from examples.scripted_model.loopback import LoopbackServer

from .spans import linked

_DECODERS = {"gzip": gzip.decompress, "deflate": zlib.decompress}


@dataclass
class Fault:
    """What to do with a request in place of accepting it."""

    status: int | None = None  # With none, a request that hung is then served as usual.
    headers: dict = field(default_factory=dict)
    body: bytes = b""
    reset: bool = False
    hang: bool | threading.Event = False  # Waits for the event, or if True for `release()`.
    stored: bool = False  # Keeps the data all the same, as when only the answer is lost.
    times: int | None = 1  # None: until it is taken out of `faults`.
    path: str = ""  # Only for routes that end so.


@dataclass
class Received:
    method: str
    path: str  # Without the query.
    query: str
    headers: dict  # Names in lower case.
    raw: bytes  # As it was sent.
    body: bytes  # Decompressed.
    status: int | None = None

    @property
    def json(self):
        return json.loads(self.body)


class Backend(LoopbackServer):
    """A subclass gives `respond`, from a `Received` to a status and either bytes or a JSON value."""

    def __init__(self, max_bytes=None, **options):
        self.max_bytes = max_bytes  # A larger request gets 413.
        self.faults = []  # The first that fits a request is applied to it.
        self.requests = []  # Refused ones too.
        self._spans = []
        super().__init__(**options)

    def fail(self, status=None, **fault):
        """Add a `Fault`: `fail(503, times=2)`, `fail(reset=True)`, `fail(hang=True, times=None)`."""
        self.faults.append(Fault(status, **fault))

    @property
    def raw(self):
        """Every header and body that arrived, decompressed, for searching."""
        return b"\n".join(repr(each.headers).encode() + each.body for each in self.requests)

    @property
    def spans(self):
        with self.changed:
            return linked(self._spans)

    @property
    def roots(self):
        """The spans whose parent did not arrive, or that have none."""
        return [span for span in self.spans if span.parent is None]

    def named(self, prefix):
        return [span for span in self.spans if span.name.startswith(prefix)]

    def one(self, prefix=""):
        found = self.named(prefix)
        assert len(found) == 1, f"expected one {prefix!r} among {self.spans}"
        return found[0]

    def wait_for_spans(self, count, timeout=60):
        self.wait_for(lambda: len(self._spans) >= count, timeout)
        return self.spans

    def handle(self, exchange):
        headers, raw = exchange.request_headers, exchange.body
        body = _DECODERS.get(headers.get("content-encoding"), bytes)(raw)
        request = Received(
            exchange.command, exchange.route, exchange.path.partition("?")[2], headers, raw, body
        )
        with self.changed:
            self.requests.append(request)
            fault = self._next_fault(request)
            self.changed.notify_all()
        if fault.hang:
            self.hang(None if fault.hang is True else fault.hang)
        with self.changed:
            status, answer = fault.status, fault.body
            if fault.stored or not (fault.status or fault.reset):
                too_large = self.max_bytes is not None and len(raw) > self.max_bytes
                served = (413, {"message": "too large"}) if too_large else self.respond(request)
                status, answer = (status, answer) if fault.status else served
            request.status = None if fault.reset else status
            self.changed.notify_all()
        if fault.reset:
            exchange.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            exchange.connection.close()
            exchange.close_connection = True
        elif isinstance(answer, bytes):
            exchange.answer(status, answer, {"content-type": "application/x-protobuf", **fault.headers})
        else:
            exchange.answer(status, json.dumps(answer).encode(), fault.headers)

    def _next_fault(self, request):
        for fault in self.faults:
            if request.path.endswith(fault.path) and fault.times != 0:
                fault.times = fault.times and fault.times - 1
                return fault
        return Fault()
