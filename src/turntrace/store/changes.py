"""How a model call's request differs from the one before it in the same conversation."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher, unified_diff
from itertools import islice, takewhile
from operator import eq
from typing import NamedTuple

from turntrace.model import keys
from turntrace.store.conversation import Said, said_to
from turntrace.store.trace import StoredSpan, StoredTrace

MAX_DIFF_LINES = 60
# Comparing takes time by the square of the length, so only this much of what differs is compared.
MAX_COMPARED_ITEMS = 500
_CUT_NOTE = r"\[truncated: \d+ earlier \w+\]"


class Change(NamedTuple):
    earlier: StoredSpan
    added_tokens: int | None  # Negative if the request shrank.
    model_changed: bool
    tools_changed: bool
    system_changed: bool
    added: int  # Messages, each part counted alone. These three are 0 without content, or if it was cut.
    edited: int
    removed: int
    diff: list[str]  # Of all but what was appended. Each line starts with "+", "-" or " ".


def earlier_calls(trace: StoredTrace) -> dict[int, StoredSpan]:
    """Return, by span id, the call before each: the one its cache miss names, or else its run's last."""
    runs: dict[int, int] = {}
    for span in trace.spans:
        runs[span.span_id] = span.span_id if span.kind in ("run", "tool") else runs.get(span.parent_id, 0)
    calls = sorted((span for span in trace.spans if span.kind == "call"), key=lambda span: span.start_ns)
    by_name = {f"{trace.id}-{call.span_id:016x}": call for call in calls}
    last: dict[tuple[int, str | None], StoredSpan] = {}
    found = {}
    for call in calls:
        if call.source.attributes.get(keys.OBSERVATION_TYPE) == "generation":
            named = by_name.get(str(call.source.attributes.get(keys.CACHE_EARLIER_CALL)))
            if earlier := named or last.get((runs[call.span_id], call.purpose)):
                found[call.span_id] = earlier
            last[runs[call.span_id], call.purpose] = call
    return found


def change_since(earlier: StoredSpan, call: StoredSpan) -> Change:
    (old_system, old), (new_system, new) = _split(earlier), _split(call)
    if call.input_text is None or earlier.input_text is None:
        old_system = new_system = old = new = []
    elif any(re.fullmatch(_CUT_NOTE, said.text) for said in (*old[:1], *new[:1])):
        old = new = []
    diff = _diff(old_system, new_system)
    same = _shared_length(old, new)
    old, new = old[same:], new[same:]
    edited = removed = 0
    matcher = SequenceMatcher(None, old[:MAX_COMPARED_ITEMS], new[: 2 * MAX_COMPARED_ITEMS], autojunk=False)
    for action, old_from, old_to, new_from, new_to in matcher.get_opcodes():
        if action in ("replace", "delete"):
            paired = min(old_to - old_from, new_to - new_from)
            edited, removed = edited + paired, removed + old_to - old_from - paired
            if len(diff) < MAX_DIFF_LINES:
                diff += _diff(old[old_from:old_to], new[new_from : new_from + paired])
    return Change(
        earlier,
        None if call.input is None or earlier.input is None else call.input - earlier.input,
        _differ(earlier, call, keys.REQUEST_MODEL),
        _differ(earlier, call, keys.OFFERED_TOOLS),
        old_system != new_system,
        max(0, len(new) - len(old) + removed),
        edited,
        removed,
        diff[:MAX_DIFF_LINES] + [" …"] * (len(diff) > MAX_DIFF_LINES),
    )


def _split(call: StoredSpan) -> tuple[list[Said], list[Said]]:
    """Return a request's system prompt, and the rest of it."""
    said = said_to(call)
    system = list(
        takewhile(lambda each: each.speaker == "system" and not re.fullmatch(_CUT_NOTE, each.text), said)
    )
    return system, said[len(system) :]


def _shared_length(old: Sequence[object], new: Sequence[object]) -> int:
    return sum(takewhile(bool, map(eq, old, new)))


def _differ(earlier: StoredSpan, call: StoredSpan, key: str) -> bool:
    old, new = earlier.source.attributes.get(key), call.source.attributes.get(key)
    return old is not None and new is not None and old != new


def _diff(old: list[Said], new: list[Said]) -> list[str]:
    if old == new:
        return []
    before, after = ([line for said in side for line in said.text.splitlines()] for side in (old, new))
    # Shared lines at both ends are dropped first, but for one that gives context.
    head = _shared_length(before, after)
    tail = max(0, _shared_length(before[head:][::-1], after[head:][::-1]) - 1)
    before, after = (
        side[max(0, head - 1) : len(side) - tail][:MAX_COMPARED_ITEMS] for side in (before, after)
    )
    lines = islice(unified_diff(before, after, n=1, lineterm=""), 3, MAX_DIFF_LINES + 4)  # Past its headings.
    return [" …" if line.startswith("@@") else line for line in lines]
