"""Serves the page on loopback, to whoever has its token."""

import hmac
import json
import re
import secrets
import socketserver
import sys
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any
from urllib.parse import parse_qsl

from turntrace.settings.model import Settings
from turntrace.viewer.answers import QUESTIONS, Answers
from turntrace.viewer.page import page, policy

MAX_IDLE_SECONDS = 30
# Any port, as a tunnel may change it. Another name is a site that has pointed its DNS at this machine.
_OWN_HOST = r"(?i)(127\.0\.0\.1|localhost)(:\d+)?"
_REFUSAL = "Open the whole URL that `turntrace view` printed. Each run has a new token."


class ViewServer(socketserver.ThreadingTCPServer):
    # Not `HTTPServer`, which looks this machine's name up as it starts.
    daemon_threads = True
    allow_reuse_address = sys.platform != "win32"  # There it would let two servers share the port.
    request_queue_size = 32

    def __init__(self, settings: Settings, port: int = 0) -> None:
        """Listen on `port`, or with 0 on any that is free. May raise `OSError`."""
        super().__init__(("127.0.0.1", port), _Handler)
        self.token, self.answers = secrets.token_urlsafe(24), Answers(settings)
        self.url = f"http://127.0.0.1:{self.server_address[1]}/?token={self.token}"

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # The browser has moved on.
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    server: ViewServer
    timeout = MAX_IDLE_SECONDS

    def parse_request(self) -> bool:
        """Refuse a request that lacks the token or names another host, whatever its method and path."""
        if not super().parse_request():
            return False
        self.route, _, query = self.path.partition("?")
        self.query = dict(parse_qsl(query))
        has_token = hmac.compare_digest(self.query.get("token", "").encode(), self.server.token.encode())
        if has_token and re.fullmatch(_OWN_HOST, self.headers.get("Host", "")):
            return True
        self._reply(HTTPStatus.FORBIDDEN, "text/plain", _REFUSAL)
        return False

    def do_GET(self) -> None:
        answers, question = self.server.answers, self.route.removeprefix("/api/")
        try:
            if self.route == "/":
                reply = HTTPStatus.OK, "text/html", page(version=answers.version({}))
            elif question in QUESTIONS:
                answer = getattr(answers, question)(self.query)
                reply = HTTPStatus.OK, "application/json", json.dumps(answer, separators=(",", ":"))
            else:
                reply = HTTPStatus.NOT_FOUND, "text/plain", "There is no such page."
        except OSError as error:
            reply = (
                HTTPStatus.INTERNAL_SERVER_ERROR,
                "text/plain",
                f"The store cannot be read: {error.strerror}",
            )
        self._reply(*reply)

    def log_message(self, format: str, *args: Any) -> None:
        """Log nothing, as every URL holds the token."""

    def _reply(self, status: HTTPStatus, media_type: str, text: str) -> None:
        body = text.encode()
        headers = {
            "Content-Type": f"{media_type}; charset=utf-8",
            "Content-Length": str(len(body)),
            "Content-Security-Policy": f"{policy(is_served=True)}; frame-ancestors 'none'",
            "Cache-Control": "no-store",
            "Cross-Origin-Resource-Policy": "same-origin",
            "Referrer-Policy": "no-referrer",
            "X-Content-Type-Options": "nosniff",
        }
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)
