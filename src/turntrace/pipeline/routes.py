"""Where one record goes, and what the stages on its way may ask of the worker."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Protocol

from msgspec import Struct

if TYPE_CHECKING:
    from turntrace.destinations.base import Destination
    from turntrace.model.finished import FinishedSpan

TENANTS = "tenants"  # The name under which all of their destinations are counted.


class Route(Struct, frozen=True):
    destinations: "Sequence[Destination]"
    measure: "Callable[[FinishedSpan], None] | None" = None  # Records metrics.
    privacy: frozenset[str] | None = None  # The most that any of them may capture.


class Scheduler(Protocol):
    def turn(self, timeout: float) -> AbstractContextManager[bool]: ...

    def hurry(self) -> None: ...

    def seal_for(self, waited_seconds: float) -> None: ...
