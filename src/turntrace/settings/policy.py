"""What each destination may capture. Where two settings disagree, the narrower one holds."""

from turntrace.settings import values
from turntrace.settings.model import CONTENT_KINDS, PRESETS
from turntrace.settings.sources import ENVIRONMENT, Given, Sources

_NOTHING = PRESETS["metadata-only"]
_IN_PRESETS = PRESETS["full-debug"]


def capture_policy(sources: Sources, destination: str | None = None) -> frozenset[str]:
    """The policy of one kind of destination, or the overall one."""
    keys = [f"{destination.replace('-', '_')}_privacy"] if destination else []
    own = sources.find(*keys, "privacy")
    allowed = set(sources.read(own, values.preset, _NOTHING, "metadata-only is used"))
    foreign, foreign_allows = _foreign_preset(sources, destination)
    if foreign is not None and own is None:
        allowed = set(foreign_allows)
    elif foreign is not None and own is not None and foreign.rank < own.rank:
        allowed &= foreign_allows

    for kind in CONTENT_KINDS:
        keys = [f"capture_{kind}", *([f"langfuse_capture_{kind}"] if destination == "langfuse" else [])]
        flag = sources.find(*keys)
        if flag is None:
            continue
        if not sources.read(flag, values.boolean, False, "it is off"):
            allowed.discard(kind)
        elif kind not in _IN_PRESETS or _may_widen(flag, own):
            allowed.add(kind)
    return frozenset(allowed)


def _may_widen(flag: Given, preset: Given | None) -> bool:
    if preset is None:
        return True
    if flag.key.startswith("langfuse_"):
        return flag.rank != ENVIRONMENT and flag.rank <= preset.rank
    # A destination's own preset is the more specific word, unless the flag comes from a higher source.
    return flag.rank <= preset.rank if preset.key == "privacy" else flag.rank < preset.rank


def _foreign_preset(sources: Sources, destination: str | None) -> tuple[Given | None, frozenset[str]]:
    """What another tool's setting asks for at this destination."""
    if destination == "langfuse":
        given = sources.find("langfuse_privacy_preset")
        return given, sources.read(given, values.preset, _NOTHING, "metadata-only is used")
    if destination in ("otlp", "app"):
        given = sources.find("instrumentation_genai_capture_message_content")
        modes = values.one_of("true", "SPAN_ONLY", "SPAN_AND_EVENT", "false", "NO_CONTENT", "EVENT_ONLY")
        mode = sources.read(given, modes, "false", "it is off")
        return given, _IN_PRESETS if mode in ("true", "SPAN_ONLY", "SPAN_AND_EVENT") else _NOTHING
    return None, _NOTHING
