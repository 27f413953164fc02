"""The parts of an HTTP URL: its port, its login, and what may be shown."""

from binascii import b2a_base64
from urllib.parse import SplitResult, unquote, urlsplit

PORTS = {"http": 80, "https": 443}


def port_of(url: SplitResult) -> int:
    return url.port or PORTS.get(url.scheme, 80)


def place(url: str) -> str:
    """Normalize a URL for comparing, whichever way its host and port are spelt."""
    parts = urlsplit(url)
    host = "127.0.0.1" if parts.hostname in ("localhost", "::1") else parts.hostname
    return parts._replace(netloc=f"{host}:{port_of(parts)}", path=parts.path.rstrip("/")).geturl()


def basic(user: str, password: str) -> str:
    return "Basic " + b2a_base64(f"{user}:{password}".encode(errors="replace"), newline=False).decode()


def login_header(url: SplitResult, name: str = "authorization") -> dict[str, str]:
    """Return the header for the user and password in `url`, if it has any."""
    return (
        {name: basic(unquote(url.username or ""), unquote(url.password or ""))} if "@" in url.netloc else {}
    )


def without_login(url: SplitResult) -> SplitResult:
    return url._replace(netloc=url.netloc.rpartition("@")[2])


def shown(url: str) -> str:
    """Return a URL without its login and query, which can hold a secret."""
    return without_login(urlsplit(url))._replace(query="", fragment="").geturl()


def origin_of(url: str) -> str:
    """Return only the scheme, host and port, as even a path may hold a key."""
    parts = without_login(urlsplit(url))
    return f"{parts.scheme}://{parts.netloc}"
