"""What became of a request, and the uploaders that make requests."""

import re
from base64 import b64decode
from contextlib import suppress
from email.utils import formatdate, parsedate_to_datetime
from typing import ClassVar, Literal

from msgspec import Struct

from turntrace.destinations.delivery.client import Client, Response
from turntrace.settings.model import Endpoint
from turntrace.util.printable import safe
from turntrace.util.urls import origin_of

MAX_RETRY_AFTER_SECONDS = 600.0
MAX_REASON_CHARS = 200
_SPENT_QUOTA = re.compile(rb"usage threshold|ingestion suspended", re.IGNORECASE)
_WEB_PAGE = re.compile(rb"\s*<(!doctype html|html)", re.IGNORECASE)


class Accepted(Struct):
    rejected: int = 0  # Items that the backend will never take.
    reason: str = ""  # Why, in its own words.


class Unwanted(Struct):
    """The data is not needed after all, which is no loss."""


class Undecided(Struct):
    """Nothing is wrong, but it is too early to send."""

    pause: float


class Failure(Struct):
    reason: str
    fault: Literal["backend", "unknown", "batch", "size"] = "backend"  # Whose fault it is.
    tries: int = 5  # How many failures in a row a flush sits through.
    retry_after: float = 0.0


Outcome = Accepted | Unwanted | Undecided | Failure


class Uploader:
    """Sends one kind of data. By default a batch has one item on each line."""

    signal: ClassVar[str]  # Names its folder in the spool.
    noun: ClassVar[str]
    joinable: ClassVar[bool] = True  # Whether two batches, end to end, make one.
    essential: ClassVar[bool] = True  # Whether its failures are reported, and a flush waits for it.

    def __init__(self, endpoint: Endpoint) -> None:
        self.client = Client(endpoint)
        self.exiting = False
        self.wanted = True  # Until the backend shows that it takes no such data.

    def send(self, data: bytes, count: int) -> Outcome:
        """Send a batch of `count` items. May raise `RequestFailed`."""
        raise NotImplementedError

    def failure(self, response: Response) -> Failure | None:
        return failure_of(response, self.client.endpoint)

    def shown_reason(self, text: object) -> str:
        """Return a backend's own words as one short line, without the credentials that it was sent."""
        line = str(text or "")
        for header in self.client.endpoint.headers.values():
            scheme, _, token = header.rpartition(" ")
            login = ""
            with suppress(ValueError):
                login = b64decode(token).decode(errors="replace") if scheme.lower() == "basic" else ""
            for secret in (token, *login.split(":", 1)):
                line = line.replace(secret, "[REDACTED]") if len(secret) >= 4 else line
        return safe(line[:MAX_REASON_CHARS])

    def halves(self, data: bytes) -> list[tuple[bytes, int]]:
        """Split a batch in two, and return each half with its number of items."""
        lines = data.splitlines(keepends=True)
        return [(b"".join(half), len(half)) for half in (lines[: len(lines) // 2], lines[len(lines) // 2 :])]


def is_web_page(response: Response) -> bool:
    return response.status < 300 and _WEB_PAGE.match(response.body) is not None


def failure_of(response: Response, endpoint: Endpoint) -> Failure | None:
    """Classify an answer, or return None for a success. Its body may quote a key, so it is never shown."""
    status = response.status
    if 200 <= status < 300 and not is_web_page(response):
        return None
    answered = f"{origin_of(endpoint.url)} answered {status}"
    check_url, check_keys = f"check {endpoint.url_setting}", f"check {endpoint.credentials_setting}"
    if status < 300:
        return Failure(f"{answered} with a web page; {check_url}", tries=1)
    if status < 400:
        return Failure(f"{answered}, a redirect to another place; {check_url}", tries=1)
    if status in (400, 413):
        return Failure(answered, "size" if status == 413 else "batch")
    if status == 403 and _SPENT_QUOTA.search(response.body):
        return Failure(f"{answered}, as the plan's quota is used up; the keys are right", tries=1)
    if status in (401, 403):
        # A firewall answers 403 to content that it dislikes.
        return Failure(f"{answered}; {check_keys}", "backend" if status == 401 else "unknown", tries=1)
    if status == 407:
        return Failure("the proxy answered 407; check the password in HTTP_PROXY", tries=1)
    if status in (404, 405, 410, 415, 501):
        return Failure(f"{answered}; {check_url}", tries=1)
    if status in (408, 425, 429, 502, 503, 504):
        return Failure(answered, retry_after=retry_after(response))
    return Failure(answered, "unknown", 5 if status >= 500 else 1, retry_after(response))


def retry_after(response: Response) -> float:
    value, seconds = response.headers.get("retry-after", "").strip(), 0.0
    if re.fullmatch(r"\d+(\.\d+)?", value):
        seconds = float(value)
    elif value:
        with suppress(ValueError, TypeError, OverflowError):
            # By the server's own clock, which may differ from ours.
            today = parsedate_to_datetime(response.headers.get("date") or formatdate(usegmt=True))
            seconds = (parsedate_to_datetime(value) - today).total_seconds()
    return min(max(seconds, 0.0), MAX_RETRY_AFTER_SECONDS)
