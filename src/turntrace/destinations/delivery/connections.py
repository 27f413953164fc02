"""Opens HTTP connections by the proxy and certificate settings, unseen by the app's own tools."""

import codecs
import functools
import http.client
import ipaddress
import os
import sys
from contextlib import suppress
from importlib.machinery import PathFinder
from types import ModuleType
from typing import TYPE_CHECKING, Any
from urllib import request
from urllib.parse import SplitResult, unquote, urlsplit

from turntrace.destinations.delivery.sockets import Channel
from turntrace.settings.endpoints import basic
from turntrace.settings.model import Endpoint

if TYPE_CHECKING:
    import ssl


class RequestFailed(Exception):
    """No answer came. The text is safe to show: it holds no credential and no content."""

    def __init__(self, reason: str, *, connected: bool = False) -> None:
        super().__init__(reason)
        self.connected = connected


@functools.cache
def http_client() -> Any:
    """Return a private copy of `http.client`.

    Tracers and cassette libraries patch that module's classes, or libraries built on them, and many
    have no way to exempt a request.
    """
    # Looked up afresh, as six overwrites the loaded module's spec. A frozen app has only that one.
    spec: Any = PathFinder.find_spec("http.client", http.__path__) or http.client.__spec__
    module = ModuleType(spec.name)
    # Not through the loader's `exec_module`, where such tools keep their import hooks.
    exec(spec.loader.get_code(spec.name), vars(module))
    return module


class Connection:
    """An `http.client` connection over a `Channel`."""

    def __init__(self, host: str, port: int, tls: "ssl.SSLContext | None") -> None:
        self.http = http_client().HTTPConnection(host, port)
        self.http.default_port = 443 if tls else 80
        self.tls_host = host
        self._tls = tls
        self._channel: Channel | None = None

    def connect(self, deadline: float) -> None:
        """Connect unless the last connection is still open. All that follows must end by `deadline`."""
        if self._channel is not None and self.http.sock is not None:
            self._channel.deadline = deadline
            return
        self.close()
        channel = self._channel = Channel((self.http.host, self.http.port), deadline)
        self.http._create_connection = lambda *_: channel
        self.http.connect()
        if self._tls is not None:
            channel.start_tls(self._tls, self.tls_host)

    def extend(self, deadline: float) -> None:
        """Let the request in progress go on until `deadline`, if that is later than its own."""
        if self._channel is not None:
            self._channel.deadline = max(self._channel.deadline, deadline)

    def close(self) -> None:
        self.http.close()
        if self._channel is not None:
            self._channel.disconnect()


def prepare(endpoint: Endpoint) -> None:
    """Import what connecting needs now: a fork during an import on a sender's thread can hang the child."""
    codecs.lookup("idna")
    with suppress(RequestFailed, ValueError, http_client().InvalidURL):
        open_connection(urlsplit(endpoint.url), endpoint)


def open_connection(url: SplitResult, endpoint: Endpoint) -> tuple[Connection, dict[str, str] | None]:
    """Return a connection for `url`, and the proxy's headers if a proxy forwards each request."""
    proxy = _proxy_for(url)
    if proxy is None:
        return _connection(url, url.scheme == "https", endpoint), None
    if proxy.scheme != "http" and (proxy.scheme, url.scheme) != ("https", "http"):
        raise RequestFailed(
            f"the proxy in {url.scheme.upper()}_PROXY or ALL_PROXY is not an http:// one; "
            "name one that is, or add the host to NO_PROXY"
        )
    headers = basic_authorization(proxy, "Proxy-Authorization")
    connection = _connection(proxy, "https" in (url.scheme, proxy.scheme), endpoint)
    if url.scheme == "http":
        return connection, headers
    connection.http.set_tunnel(url.hostname, port_of(url), headers)
    connection.tls_host = url.hostname or ""
    return connection, None


def basic_authorization(url: SplitResult, header: str) -> dict[str, str]:
    return {} if url.username is None else {header: basic(unquote(url.username), unquote(url.password or ""))}


def port_of(url: SplitResult) -> int:
    return url.port or (443 if url.scheme == "https" else 80)


def origin_of(url: str) -> str:
    """Return the part of `url` that is safe to show. A password, path or query may hold a key."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"


def _connection(url: SplitResult, secure: bool, endpoint: Endpoint) -> Connection:
    if not secure:
        return Connection(url.hostname or "", port_of(url), None)
    authorities = (
        endpoint.certificate or os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE")
    )
    try:
        context = _tls_context(authorities, endpoint.client_certificate, endpoint.client_key)
    except OSError as error:
        files = " or ".join(filter(None, (authorities, endpoint.client_certificate, endpoint.client_key)))
        raise RequestFailed(f"cannot load the certificate or key in {files}") from error
    return Connection(url.hostname or "", port_of(url), context)


@functools.lru_cache(maxsize=8)
def _tls_context(authorities: str | None, certificate: str | None, key: str | None) -> "ssl.SSLContext":
    import ssl

    system = ssl.get_default_verify_paths()
    if not (authorities or system.cafile or system.capath or sys.platform == "win32"):
        import certifi

        authorities = certifi.where()
    if authorities and os.path.isdir(authorities):
        context = ssl.create_default_context(capath=authorities)
    else:
        context = ssl.create_default_context(cafile=authorities or None)
    if certificate:
        # Without a password, OpenSSL would ask for one on the app's terminal.
        context.load_cert_chain(certificate, key, password="")
    return context


def _proxy_for(url: SplitResult) -> SplitResult | None:
    # The system's own proxy settings are left out: on macOS, reading them crashes a forked process.
    proxies = request.getproxies_environment()
    proxy = (proxies.get(url.scheme) or proxies.get("all") or "").strip()
    host = url.hostname or ""
    if not proxy or request.proxy_bypass_environment(f"{host}:{port_of(url)}", proxies):  # type: ignore[attr-defined]
        return None
    for exempt in proxies.get("no", "").split(","):
        with suppress(ValueError):
            if ipaddress.ip_address(host) in ipaddress.ip_network(exempt.strip(), strict=False):
                return None
    return urlsplit(proxy if "://" in proxy else f"http://{proxy}")
