"""What a session's stored entries say about its past."""

import json
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path

from turntrace.adapter import suppress
from turntrace.pi.content import Json, is_from_user


def count_prompts(entries: Iterable[Json]) -> int:
    """Count the user's prompts. A message written while the agent was busy is steering, not a prompt."""
    prompts, busy_until = 0, 0.0
    for entry in entries:
        message = entry.get("message") or {}
        if message.get("role") in ("assistant", "toolResult"):
            busy_until = _milliseconds(entry["timestamp"])
        elif is_from_user(message) and not message.get("steering"):
            prompts += message.get("timestamp", busy_until) >= busy_until
    return prompts


def read_entries(path: str | None) -> list[Json]:
    """Read a session file, if it is on this machine. Broken lines are skipped, as Pi skips them."""
    entries = []
    with suppress(OSError), Path(path or "").open("rb") as lines:
        for line in lines:
            with suppress(ValueError):
                entries.append(json.loads(line))
    return entries


def messages_in(entries: list[Json]) -> list[Json]:
    """Return the conversation that ends at the last entry, as compaction has left it."""
    by_id = {entry.get("id"): entry for entry in entries}
    branch: list[Json] = []
    compaction: Json | None = None
    entry = by_id.pop(entries[-1].get("id")) if entries else None
    while entry is not None:
        if entry.get("type") == "compaction":
            compaction = compaction or entry
        elif entry.get("type") in ("branch_summary", "custom_message"):
            branch.append(entry)
        elif "message" in entry and not (compaction and entry["message"].get("role") == "system"):
            branch.append(entry["message"])
        if compaction and entry.get("id") == compaction.get("firstKeptEntryId"):
            break
        entry = by_id.pop(entry.get("parentId"), None)
    if compaction:
        branch += filter(None, [{"summary": compaction.get("summary")}, compaction.get("systemMessage")])
    return branch[::-1]


def _milliseconds(stored: str | float) -> float:
    """Convert a stored time: ISO text from Pi, or seconds from Tau."""
    if isinstance(stored, str):
        return round(datetime.fromisoformat(stored).timestamp() * 1000)
    return int(stored * 1000)
