"""An HTTP connection that follows the proxy and certificate settings, unseen by the app's own tools."""

import codecs
import functools
import ipaddress
import os
import re
import sys
from contextlib import suppress
from typing import TYPE_CHECKING
from urllib import request
from urllib.parse import SplitResult, quote, urlsplit

from turntrace import __version__
from turntrace.destinations.delivery.answers import Answer
from turntrace.destinations.delivery.sockets import Channel
from turntrace.settings.model import Endpoint
from turntrace.util.urls import PORTS, login_header, origin_of, port_of

if TYPE_CHECKING:
    import ssl

_HEADER = re.compile(r"[^:\s]+: [^\r\n\0]*")

Headers = tuple[tuple[str, str], ...]


class RequestFailed(Exception):
    """No answer came. The text is safe to show: it holds no credential and no content."""

    def __init__(self, reason: str, *, connected: bool = False) -> None:
        super().__init__(reason)
        self.connected = connected


class Connection:
    """Connects to the origin of `url` at once. All that it does must end by `channel.deadline`."""

    def __init__(self, url: SplitResult, endpoint: Endpoint, deadline: float) -> None:
        if url.scheme not in PORTS or not url.hostname:
            raise ValueError("not an HTTP URL")
        self.server = url.scheme, url.netloc
        proxy = _proxy_for(url)
        # A proxy forwards each plain request, and makes a tunnel for encrypted ones.
        self._forwarder = proxy if url.scheme == "http" else None
        peer, reader = proxy or url, self._forwarder or url
        tls = _tls_for(endpoint) if reader.scheme == "https" else None
        self.channel = Channel((peer.hostname or "", port_of(peer)), deadline)
        try:
            if proxy and not self._forwarder:
                self._tunnel(url, proxy)
            if tls:
                self.channel.start_tls(tls, reader.hostname or "")
        except BaseException:
            self.channel.close()
            raise

    def head(self, method: str, url: SplitResult, headers: Headers, size: int | None) -> bytes:
        """Return a request's first line and headers. Raise `ValueError` if HTTP cannot hold them."""
        head = _request_head(method, url, headers, self._forwarder)
        return head + (b"\r\n" if size is None else b"Content-Length: %d\r\n\r\n" % size)

    def _tunnel(self, url: SplitResult, proxy: SplitResult) -> None:
        target = f"{_host(url)}:{port_of(url)}"
        headers = {"Host": target} | login_header(proxy, "Proxy-Authorization")
        self.channel.send(_lines(f"CONNECT {target}", headers) + b"\r\n")
        if Answer(self.channel.receive).status >= 300:
            raise RequestFailed(f"the proxy refused to connect to {origin_of(url.geturl())}")


def prepare(endpoint: Endpoint) -> None:
    """Import what connecting needs now: a fork during an import on a sender's thread can hang the child."""
    codecs.lookup("idna")
    if urlsplit(endpoint.url).scheme == "https":
        with suppress(RequestFailed):
            _tls_for(endpoint)


@functools.lru_cache(maxsize=16)
def _request_head(method: str, url: SplitResult, headers: Headers, forwarder: SplitResult | None) -> bytes:
    """Return all of a request's head but its length and end. Of two like headers, the later counts."""
    host = _host(url) + (f":{url.port}" if url.port not in (None, PORTS[url.scheme]) else "")
    target = quote(url.path + (f"?{url.query}" if url.query else ""), safe="%/:=&?~+!$,;'@()*[]")
    target = target if url.path else f"/{target}"
    if forwarder:
        target = f"{url.scheme}://{host}{target}"
        headers += tuple(login_header(forwarder, "Proxy-Authorization").items())
    usual = ("Host", host), ("Accept-Encoding", "identity"), ("User-Agent", f"turntrace/{__version__}")
    by_name = {name.lower(): (name, value) for name, value in usual + headers}
    by_name.pop("content-length", None)
    return _lines(f"{method} {target}", dict(by_name.values()))


def _lines(action: str, headers: dict[str, str]) -> bytes:
    lines = [f"{name}: {value}" for name, value in headers.items()]
    if not all(map(_HEADER.fullmatch, lines)):
        raise ValueError("a line break in a header would begin another")
    return "\r\n".join([f"{action} HTTP/1.1", *lines, ""]).encode("latin-1")


def _host(url: SplitResult) -> str:
    name = (url.hostname or "").encode("idna").decode()
    return f"[{name.partition('%')[0]}]" if ":" in name else name


def _tls_for(endpoint: Endpoint) -> "ssl.SSLContext":
    authorities = (
        endpoint.certificate or os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE")
    )
    try:
        return _tls_context(authorities, endpoint.client_certificate, endpoint.client_key)
    except OSError as error:
        files = " or ".join(filter(None, (authorities, endpoint.client_certificate, endpoint.client_key)))
        raise RequestFailed(f"cannot load the certificate or key in {files}") from error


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
    found = urlsplit(proxy if "://" in proxy else f"http://{proxy}")
    if found.scheme != "http" and (found.scheme, url.scheme) != ("https", "http"):
        raise RequestFailed(
            f"the proxy in {url.scheme.upper()}_PROXY or ALL_PROXY is not an http:// one; "
            "name one that is, or add the host to NO_PROXY"
        )
    return found
