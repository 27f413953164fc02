"""A request as a unit: its name, and the labels in its headers."""

from collections.abc import Callable, Mapping

from opentelemetry import context as otel

from turntrace.recording.activation import UNIT
from turntrace.recording.units import Unit

SOURCE = "web"
# A client may send any word as its method.
_METHODS = frozenset(("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "QUERY"))


class Request(Unit):
    mounts = ""  # The templates of the paths that its app is mounted at.
    _route: str | None = None

    def __init__(self, method: str, headers: Callable[[], Mapping[str, str]]) -> None:
        super().__init__(method if method in _METHODS else "HTTP", SOURCE, headers)

    def routed(self, template: str | None = None) -> None:
        """Note that the request has passed the app's middleware."""
        self._route = template or self._route
        self.app_context = self.app_context or otel.get_current()

    def route(self) -> str:
        """Return the route's template. A raw path may hold ids and secrets, so there is no fallback."""
        return self.mounts + (self._route or "")

    def full_name(self) -> str:
        return f"{self.name} {self.route()}".strip()

    def dissolve(self) -> None:
        """Be no unit after all, and label nothing."""
        self.headers = None
        self.end()


def request_here() -> Request | None:
    unit = UNIT.get()
    return unit if isinstance(unit, Request) and not unit.ended else None
