"""Where one record goes."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from turntrace.records import Identity

if TYPE_CHECKING:
    from turntrace.destinations.base import Destination
    from turntrace.model.finished import FinishedSpan

TENANTS = "tenants"  # The name under which all of their destinations are counted.


class Route(Struct, frozen=True):
    destinations: "Sequence[Destination]"
    measure: "Callable[[FinishedSpan], None] | None" = None  # Records metrics.
    privacy: frozenset[str] | None = None  # The most that any of them may capture.

    def narrowed(self, identity: Identity) -> Identity:
        if self.privacy is None:
            return identity
        own = identity.privacy
        return replace(identity, privacy=self.privacy if own is None else self.privacy & own)
