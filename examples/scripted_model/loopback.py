"""A threaded HTTP/1.1 server on a free loopback port."""

import contextlib
import socket
import socketserver
import sys
import threading
from http.server import BaseHTTPRequestHandler


class Exchange(BaseHTTPRequestHandler):
    """One request, with its `body` read, and the means to answer it."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        self.body = self._read_body()
        self.route = self.path.partition("?")[0]
        self.request_headers = {name.lower(): value for name, value in self.headers.items()}
        self.server.owner.handle(self)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = serve

    def begin(self, status, headers):
        self.send_response(status)
        for name, value in {name.lower(): value for name, value in headers.items()}.items():
            self.send_header(name, str(value))
        self.end_headers()

    def answer(self, status, body=b"", headers=None):
        self.begin(
            status, {"content-type": "application/json", "content-length": len(body), **(headers or {})}
        )
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *args):
        pass

    def _read_body(self):
        if self.headers.get("transfer-encoding") != "chunked":
            length = int(self.headers.get("content-length") or 0)
            body = self.rfile.read(length)
            if len(body) < length:
                raise ConnectionAbortedError
            return body
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(chunks)


class _Listener(socketserver.ThreadingTCPServer):
    daemon_threads = True
    allow_reuse_address = True
    request_queue_size = 256

    def process_request(self, request, address):
        self.owner.connections.append(request)
        super().process_request(request, address)

    def handle_error(self, request, address):
        if not isinstance(sys.exception(), OSError):  # A client may hang up at any time.
            super().handle_error(request, address)


class LoopbackServer:
    """Serves from its creation until `close()`, or the end of `with`. A subclass gives `handle`."""

    def __init__(self, port=0, tls=None):
        """`tls` is a server-side `ssl.SSLContext`."""
        self.connections = []
        self.changed = threading.Condition()
        self._released = threading.Event()
        self._closed = False
        self._listener = _Listener(("127.0.0.1", port), Exchange)
        self._listener.owner = self
        if tls:
            self._listener.socket = tls.wrap_socket(self._listener.socket, server_side=True)
        self.port = self._listener.server_address[1]
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        self._thread = threading.Thread(target=self._accept, name="loopback server", daemon=True)
        self._thread.start()

    def handle(self, exchange):
        raise NotImplementedError

    def hang(self, event=None):
        """Wait for `event`, by default for `release()`, but never past `close()`."""
        while not (event or self._released).wait(0.5) and not self._closed:
            pass

    def release(self):
        """Let every reply that hangs go on, now and later."""
        self._released.set()

    def wait_for(self, condition, timeout=60):
        """What `condition()` gives once that is true. It is tried after each request."""
        with self.changed:
            result = self.changed.wait_for(condition, timeout)
        assert result, f"the condition was still false after {timeout} s"
        return result

    def close(self):
        if self._closed:
            return
        self._closed = True
        socket.create_connection(("127.0.0.1", self.port)).close()  # Wakes the accepting thread.
        self._thread.join(5)
        self._listener.server_close()
        for connection in self.connections:
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        self.release()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def _accept(self):
        while not self._closed:
            self._listener.handle_request()
