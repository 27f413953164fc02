"""Why the store has nothing to show."""

from turntrace.settings.model import Settings


def local_is_off(settings: Settings) -> str | None:
    """The setting that turns `local` on, if it is off."""
    kinds = [each.kind for each in settings.destinations]
    if "local" in kinds:
        return None
    wanted = ",".join((*(kind for kind in kinds if kind != "exporter"), "local"))
    return f"`local` is off, so new traces are not kept here: set TURNTRACE_DESTINATIONS={wanted}"


def why_empty(settings: Settings) -> str:
    advice = local_is_off(settings) or "run a program with `turntrace run python agent.py`"
    return f"no traces in {settings.directory}; {advice}"
