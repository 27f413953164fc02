"""A request as a unit: its name, and the labels in its headers."""

from typing import Any

from opentelemetry import context as otel

from turntrace.adapter import now_ns
from turntrace.model.blocks import Entries, Entry
from turntrace.recording.activation import CURRENT, UNIT, exported_span
from turntrace.recording.units import Unit, is_outermost, unit_here
from turntrace.web.shared_workers import Stay

SOURCE = "web"
# A client may send any word as its method.
_METHODS = frozenset(("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "QUERY"))


class Request(Unit):
    """Every request makes one, and most trace nothing, so it does as little as it can until they do."""

    source, has_headers = SOURCE, True
    mounts = ""  # The templates of the paths that its app is mounted at.
    _route: str | None = None
    frame = manager = None  # It is its own `Block` of `UNIT`, and no generator's.

    def __init__(self, raw: Any, method: str) -> None:
        """`raw` is the ASGI scope or the WSGI environment."""
        self.raw, self.name, self.start_ns = raw, method, now_ns()

    def apply(self, outer: Unit | None) -> Unit:
        return self

    def as_entries(self, owner: object = None) -> Entries:
        """Return the value of `UNIT.variable` that makes it current."""
        return (tuple.__new__(Entry, (self, owner)),)

    def routed(self, template: str | None = None) -> None:
        """Note that the request has passed the app's middleware."""
        self._route = template or self._route
        self.app_context = self.app_context or otel.get_current()

    def route(self) -> str:
        """Return the route's template. A raw path may hold ids and secrets, so there is no fallback."""
        return self.mounts + (self._route or "")

    def full_name(self) -> str:
        return f"{self.name if self.name in _METHODS else 'HTTP'} {self.route()}".strip()

    def dissolve(self) -> None:
        """Be no unit after all, and label nothing."""
        self.has_headers = False
        self.end()


def request_here() -> Request | None:
    """Return the request that the framework's own code is serving."""
    entries: Any = UNIT.variable.get()
    if entries and type(entries[-1][0]) is Stay:
        entries = entries[:-1]
    return entries[-1][0] if entries and isinstance(entries[-1][0], Request) else None


def may_begin_request() -> bool:
    if (unit := unit_here()) is not None and unit.hosts_requests:
        return exported_span() is None
    return is_outermost()


def is_in_nothing() -> bool:
    """Return whether no unit or span was ever current here: the quick answer to `may_begin_request`."""
    return not UNIT.variable.get() and CURRENT.get() is None
