"""A loopback server that answers with given bytes, in given pieces, and can stall or hang up."""

import json
import threading
import time
import zlib
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.wire.samples import JSON, encoded

STALL, HANG_UP = object(), object()


@dataclass
class Answer:
    """Each of `pieces` is bytes to send, seconds to wait, `STALL` until the server closes, or `HANG_UP`."""

    pieces: list
    content_type: str = JSON
    status: int = 200
    headers: dict = field(default_factory=dict)
    gzip: bool = False
    chunked: bool = True


def plain(body, **options):
    return Answer([encoded(body)], chunked=False, **options)


def streamed(sample, then=None, **options):
    """The sample's stream, or its start up to the first word and `then` something else."""
    chunks = sample.chunks() if then is None else [*sample.chunks()[: sample.text_event + 1], then]
    return Answer(chunks, sample.content_type, **options)


def refusal(status, **headers):
    body = {"error": {"type": "refused", "message": "You wrote: my diary"}, "message": "You wrote: my diary"}
    return plain(body, status=status, headers={"retry-after-ms": "1", **headers})


class Server(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.answers, self.bodies, self.closing = deque(), [], threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def will(self, *answers):
        self.answers += answers

    @property
    def last_request(self):
        return json.loads(self.bodies[-1])

    def handle_error(self, request, client_address):
        """Clients hang up on purpose here."""

    def __exit__(self, *exception):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_POST(self):
        self.server.bodies.append(self._body())
        answer = self.server.answers.popleft()
        pieces = list(_gzipped(answer.pieces)) if answer.gzip else answer.pieces
        if pieces[:1] not in ([STALL], [HANG_UP]):
            self.send_response(answer.status)
            length = (
                {"transfer-encoding": "chunked"}
                if answer.chunked
                else {"content-length": len(b"".join(pieces))}
            )
            encoding = {"content-encoding": "gzip"} if answer.gzip else {}
            for name, value in {
                "content-type": answer.content_type,
                **length,
                **encoding,
                **answer.headers,
            }.items():
                self.send_header(name, value)
            self.end_headers()
        with suppress(OSError):
            self._write(pieces, answer.chunked)

    do_GET = do_POST

    def _body(self):
        if "transfer-encoding" not in self.headers:
            return self.rfile.read(int(self.headers.get("content-length", 0)))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def _write(self, pieces, chunked):
        for piece in pieces:
            if piece is STALL or piece is HANG_UP:
                self.server.closing.wait(120 if piece is STALL else 0)
                self.close_connection = True
                return
            if isinstance(piece, float):
                time.sleep(piece)
            else:
                self.wfile.write(b"%x\r\n%b\r\n" % (len(piece), piece) if chunked else piece)
        if chunked:
            self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *arguments):
        pass


def _gzipped(pieces):
    packer = zlib.compressobj(wbits=31)
    for piece in pieces:
        yield packer.compress(piece) + packer.flush(zlib.Z_SYNC_FLUSH) if isinstance(piece, bytes) else piece
    yield packer.flush()
