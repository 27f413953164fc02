"""One loopback server that plays the model and every destination.

A process's URLs start with `/<its number>/<llm, or a destination's name>`. Telemetry is only stored
here, and read once the measuring is over.
"""

import gzip
import json
import os
import re
import resource
import threading
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from queue import SimpleQueue

from benchmarks.child.script import RESULT_MARK
from benchmarks.rig import replies
from benchmarks.rig.processes import CORES


@dataclass(frozen=True)
class Script:
    """The model asks for `tools` calls, `at_once` a reply, and then answers in `words` chunks."""

    words: int = 20
    tools: int = 0
    at_once: int = 1
    pause: float = 0.0  # Seconds between a stream's chunks.

    @property
    def calls(self):
        return self.tools // self.at_once + 1


@dataclass
class Ledger:
    """What one process sent."""

    url: str
    script: Script
    model_calls: list = field(default_factory=list)
    posts: dict = field(default_factory=lambda: defaultdict(list))  # Bodies, by path.


@cache
def _reply(api, script, results, streamed):
    """A reply's body: in one piece, or one HTTP chunk for each event, as providers send them."""
    if results < script.tools:
        whole, events = api([], [f"call_{replies.ID}{results + n}" for n in range(script.at_once)])
    else:
        whole, events = api(replies.words(script.words), [])
    if not streamed:
        return [json.dumps(whole).encode()]
    frame = replies.amazon_frame if api is replies.converse else replies.server_sent
    chunks = [b"%x\r\n%s\r\n" % (len(data), data) for data in map(frame, events)]
    chunks[-1] += b"0\r\n\r\n"
    return chunks if script.pause else [b"".join(chunks)]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = 1 << 16

    def do_POST(self):
        _, number, path = self.path.split("/", 2)
        ledger = self.server.ledgers[int(number)]
        body = self.rfile.read(int(self.headers["content-length"]))
        if path.startswith("llm/"):
            self._play_model(ledger, path, body)
            return
        ledger.posts[path].append(
            gzip.decompress(body) if self.headers["content-encoding"] == "gzip" else body
        )
        if "json" in self.headers["content-type"]:
            self._send("application/json", [b"{}"])
        else:
            self._send("application/x-protobuf", [b""])

    def _play_model(self, ledger, path, body):
        api = next((api for route, api in replies.ROUTES.items() if route in path), None)
        if api is None or "count" in path:
            self.send_error(404)
            return
        ledger.model_calls.append(path)
        streamed = "stream" in path or bool(re.search(rb'"stream": ?true', body))
        pieces = _reply(api, ledger.script, body.count(RESULT_MARK.encode()), streamed)
        new_id = os.urandom(len(replies.ID) // 2).hex().encode()
        pieces = [piece.replace(replies.ID.encode(), new_id) for piece in pieces]
        if api is not replies.converse:  # Its frames have checksums.
            order = b"A-%06d" % len(ledger.model_calls)
            pieces = [piece.replace(replies.ORDER.encode(), order) for piece in pieces]
        events = "application/vnd.amazon.eventstream" if api is replies.converse else "text/event-stream"
        self._send(events if streamed else "application/json", pieces, ledger.script.pause)

    def _send(self, content_type, pieces, pause=0.0):
        self.send_response(200)
        self.send_header("content-type", content_type)
        if content_type.endswith("stream"):
            self.send_header("transfer-encoding", "chunked")
        else:
            self.send_header("content-length", str(len(pieces[0])))
        self.end_headers()
        self.wfile.write(pieces[0])
        self.wfile.flush()
        if len(pieces) > 1:
            self.server.paced.put((time.monotonic() + pause, pause, self.connection, pieces[1:]))

    def log_message(self, *args):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 4096

    def __init__(self):
        # Its threads inherit this, and so keep off the measuring core.
        os.sched_setaffinity(0, CORES[:-1] or CORES)
        _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
        super().__init__(("127.0.0.1", 0), _Handler)
        self.ledgers = []
        self.paced = SimpleQueue()
        threading.Thread(target=self._pace, daemon=True).start()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def _pace(self):
        """Send the rest of every slow stream. A thousand threads waking to do so would swamp a core."""
        while True:
            due, pause, connection, pieces = self.paced.get()
            time.sleep(max(0.0, due - time.monotonic()))
            with suppress(OSError):
                connection.sendall(pieces[0])
                if len(pieces) > 1:
                    self.paced.put((due + pause, pause, connection, pieces[1:]))

    def open_ledger(self, script):
        self.ledgers.append(Ledger(f"http://127.0.0.1:{self.server_port}/{len(self.ledgers)}", script))
        return self.ledgers[-1]

    def handle_error(self, request, client_address):
        """Clients drop idle connections as they exit. A call that fails shows in that client's result."""
