"""Why the store has nothing to show."""

from turntrace.settings.model import Settings


def local_is_off(settings: Settings) -> str | None:
    """Return the advice that turns `local` on, if it is off."""
    types = [each.type for each in settings.destinations]
    if any(each.stores for each in types):
        return None
    wanted = ",".join((*(each.name for each in types if each.selectable), "local"))
    return f"`local` is off, so new traces are not kept here: set TURNTRACE_DESTINATIONS={wanted}"


def why_empty(settings: Settings) -> str:
    advice = local_is_off(settings) or "run a program with `turntrace run python agent.py`"
    return f"no traces in {settings.directory}; {advice}"
