"""OpenAI Agents SDK: a handoff may rewrite the history as messages of any role, tool results and all."""

from collections import deque
from typing import Any

from turntrace.records import Run

# How the SDK's own retelling opens, whatever wrappers the app has set.
_PREAMBLE = "For context, here is the conversation so far"
# The app may hand a run's history to a later run.
_retold: deque[int] = deque(maxlen=4096)


def note_handoff(run: Run, before: Any, after: Any) -> None:
    """A filter that only drops messages retells nothing."""
    if after is not before and (written := _marks(after).keys() - _marks(before).keys()):
        _retold.extend(written)
        run.mixed_roles = run.mixed_system = True


def note_history(run: Run, given: Any) -> None:
    marks = _marks(given)
    if any(text.startswith(_PREAMBLE) for text in marks.values()) or not marks.keys().isdisjoint(
        _retold.copy()
    ):
        run.mixed_roles = run.mixed_system = True


def _marks(history: Any) -> dict[int, str]:
    """The texts of a history's messages, by their hashes."""
    items = history if isinstance(history, list | tuple) else [{"content": history}]
    contents = [item.get("content") for item in items if isinstance(item, dict)]
    parts = [part for each in contents for part in (each if isinstance(each, list) else [each])]
    texts = (part.get("text") if isinstance(part, dict) else part for part in parts)
    return {hash(text): text for text in texts if isinstance(text, str)}
