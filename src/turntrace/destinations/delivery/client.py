"""HTTP requests to one endpoint, with its headers, proxy, certificates and time limit."""

import math
import weakref
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from functools import cache, lru_cache
from typing import Any
from urllib.parse import SplitResult, quote, urljoin, urlsplit

import msgspec

from turntrace import __version__
from turntrace.destinations.delivery.connections import (
    Connection,
    RequestFailed,
    basic_authorization,
    http_client,
    open_connection,
    origin_of,
    port_of,
)
from turntrace.settings.model import Endpoint
from turntrace.util import clock

__all__ = ["Client", "RequestFailed", "Response", "request"]

_PIECE_BYTES = 64 << 10
MAX_REDIRECTS = 3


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


def request(
    endpoint: Endpoint,
    method: str,
    url: str | None = None,
    body: bytes | None = None,
    headers: Mapping[str, str] | None = None,
) -> Response:
    """Make one request with the endpoint's headers, by default to its URL. May raise `RequestFailed`."""
    with closing(Client(endpoint, max_answer_bytes=256 << 20)) as client:
        return client.request(method, url or endpoint.url, body, headers)


class Client:
    """Keeps one connection open. For one thread at a time."""

    def __init__(self, endpoint: Endpoint, max_answer_bytes: int = 1 << 20) -> None:
        self.endpoint = endpoint
        self.deadline = math.inf  # Cuts the endpoint's own time limit short.
        self.uploaded_at = 0.0  # When a piece of a long body last went out.
        self.awaited_until = 0.0  # Set while it waits longer for the answer to a request that is out.
        self._max_answer_bytes = max_answer_bytes
        self._open: dict[str, tuple[Connection, dict[str, str] | None]] = {}
        weakref.finalize(self, _close, self._open).atexit = False

    def close(self) -> None:
        _close(self._open)

    def request(
        self,
        method: str,
        url: str,
        body: bytes | None = None,
        headers: Mapping[str, str] | None = None,
        *,
        authorized: bool = True,
        answer_timeout: float = 0.0,
    ) -> Response:
        """Make a request, with the endpoint's headers only if `authorized`. May raise `RequestFailed`.

        Once all of it is sent, its answer is awaited for at least `answer_timeout` seconds.
        """
        deadline = min(self.deadline, clock.now() + self.endpoint.timeout)
        try:
            own = self.endpoint.headers if authorized else {}
            target, merged = _addressed(url, *own.items(), *(headers or {}).items())
            if body is not None:
                merged = merged | {"Content-Length": str(len(body))}
            for _ in range(MAX_REDIRECTS + 1):
                response = self._exchange(method, target, body, merged, deadline, answer_timeout)
                moved = _redirect(target, response)
                if moved is None:
                    break
                target = moved
        except (ValueError, http_client().InvalidURL):
            self.close()
            # The error's own text quotes the value.
            raise RequestFailed("the URL, a header or the proxy holds what HTTP does not allow") from None
        return response

    def _exchange(
        self,
        method: str,
        url: SplitResult,
        body: bytes | None,
        headers: dict[str, str],
        deadline: float,
        answer_timeout: float,
    ) -> Response:
        origin, path = _origin_and_path(url)
        if origin not in self._open:
            self.close()
            self._open[origin] = open_connection(url, self.endpoint)
        connection, for_proxy = self._open[origin]
        if for_proxy is not None:
            path, headers = origin + path, headers | for_proxy
        reused = connected = connection.http.sock is not None
        try:
            connection.connect(deadline)
            connected = True
            # A server may refuse a request and hang up before it has all of it. Its answer still counts.
            with suppress(*_hang_ups()):
                connection.http.request(method, path, body and self._pieces(body), headers)
                if answer_timeout:
                    self.awaited_until = min(self.deadline, clock.now() + answer_timeout)
                    connection.extend(self.awaited_until)
            with connection.http.getresponse() as answer:
                data = bytearray()
                while len(data) < self._max_answer_bytes and (piece := answer.read1(_PIECE_BYTES)):
                    data += piece
            if answer.will_close or answer.status >= 400 or len(data) >= self._max_answer_bytes:
                self.close()
            return Response(answer.status, {n.lower(): v for n, v in answer.getheaders()}, bytes(data))
        # A test suite that forbids sockets raises a RuntimeError.
        except (OSError, RuntimeError, http_client().HTTPException) as error:
            self.close()
            if reused and isinstance(error, _hang_ups()):  # It was closed while it lay idle.
                return self._exchange(method, url, body, headers, deadline, answer_timeout)
            raise RequestFailed(_describe(error, origin, connected), connected=connected) from None
        finally:
            self.awaited_until = 0.0

    def _pieces(self, body: bytes) -> Iterator[memoryview]:
        for start in range(0, len(body), _PIECE_BYTES):
            if start:
                self.uploaded_at = clock.now()
            yield memoryview(body)[start : start + _PIECE_BYTES]


@lru_cache(maxsize=16)
def _addressed(url: str, *headers: tuple[str, str]) -> tuple[SplitResult, dict[str, str]]:
    """Parse `url` and merge the headers. Of two with one name, the later counts."""
    target = urlsplit(url)
    first = {"User-Agent": f"turntrace/{__version__}"} | basic_authorization(target, "Authorization")
    by_name = {name.lower(): (name, value) for name, value in (*first.items(), *headers)}
    by_name.pop("content-length", None)
    return target, dict(by_name.values())


@lru_cache(maxsize=16)
def _origin_and_path(url: SplitResult) -> tuple[str, str]:
    if url.scheme not in ("http", "https") or not url.hostname:
        raise ValueError
    path = (url.path or "/") + (f"?{url.query}" if url.query else "")
    return origin_of(url.geturl()), quote(path, safe="%/:=&?~+!$,;'@()*[]")


def _close(connections: dict[str, tuple[Connection, dict[str, str] | None]]) -> None:
    while connections:
        connections.popitem()[1][0].close()


@cache
def _hang_ups() -> tuple[type[OSError], ...]:
    ssl = getattr(http_client(), "ssl", None)
    return (ConnectionError, ssl.SSLEOFError, ssl.SSLZeroReturnError) if ssl else (ConnectionError,)


def _redirect(url: SplitResult, response: Response) -> SplitResult | None:
    """Return where to repeat the request, unless that is another host or may be a login page."""
    if response.status not in (301, 302, 307, 308) or "location" not in response.headers:
        return None
    moved = urlsplit(urljoin(url.geturl(), response.headers["location"]))
    same_server = (moved.scheme, port_of(moved)) == (url.scheme, port_of(url))
    made_secure = (url.scheme, moved.scheme) == ("http", "https")
    same_request = response.status >= 307 or moved.path.rstrip("/") == url.path.rstrip("/")
    return moved if moved.hostname == url.hostname and (same_server or made_secure) and same_request else None


def _describe(error: Exception, origin: str, connected: bool) -> str:
    if isinstance(error, TimeoutError):
        return f"{origin} did not answer in time"
    if problem := getattr(error, "verify_message", None):
        return f"the certificate of {origin} is not trusted ({problem})"
    if str(error).startswith("Tunnel connection failed"):
        return f"the proxy refused to connect to {origin}"
    cause = getattr(error, "reason", None) or getattr(error, "strerror", None) or type(error).__name__
    return f"{'lost the connection' if connected else 'cannot connect'} to {origin} ({cause})"
