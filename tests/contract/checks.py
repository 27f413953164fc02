"""Says which scenarios a check is for."""

from .scenarios import SCENARIOS

ENTRY_POINTS = "each of the SDK's entry points"


def on(*scenarios, but=(), needs=()):
    """With no scenario named, the check is for all, `but` some."""
    assert {*scenarios, *but} <= {*SCENARIOS, ENTRY_POINTS}

    def mark(check):
        def applies(name):
            name = name if name in SCENARIOS else ENTRY_POINTS
            return name in scenarios if scenarios else name not in but

        check.applies, check.needs = applies, needs
        return check

    return mark
