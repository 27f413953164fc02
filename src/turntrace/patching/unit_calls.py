"""Follows a function, a coroutine or a generator as one unit."""

from turntrace.patching.declare import Patch
from turntrace.patching.following import Following
from turntrace.recording.activation import UNIT, Activation
from turntrace.recording.units import Unit
from turntrace.records import Identity, Scope
from turntrace.util.diagnostics import suppress


class _InsideUnit(Activation):
    """Makes a unit current for each step of a function, a coroutine or a generator."""

    def __init__(self, unit: Unit, context: Identity | None) -> None:
        super().__init__(Scope(context=context, ended=True))
        self._unit = unit

    def __enter__(self) -> None:
        super().__enter__()
        self._unit_token = UNIT.set(self._unit)

    def __exit__(self, *exception: object) -> None:
        with suppress(ValueError):  # The garbage collector is finishing it.
            UNIT.reset(self._unit_token)
        super().__exit__(*exception)


def following_as(unit: Unit, context: Identity | None) -> Following:
    """Return what makes one call inside `unit` and `context`, and ends the unit with it."""
    ends = Patch("", lambda call: None, lambda _, result: unit.end(), raised=lambda _, error: unit.end(error))
    return Following(Scope(), _InsideUnit(unit, context), ends, "ending a trace")
