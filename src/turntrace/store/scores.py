"""Scores in the store: JSON Lines in files of their own, as a score may come long after its trace."""

from pathlib import Path

import msgspec
from msgspec import Struct

from turntrace.store import files


class StoredScore(Struct, omit_defaults=True):
    id: str
    time_ns: int
    name: str
    value: bool | int | float | str
    trace_id: str | None = None
    session_id: str | None = None
    comment: str | None = None


def scores_of(directory: Path, trace_id: str, session_id: str | None) -> list[StoredScore]:
    """Return the scores of a trace and of its session, oldest first. Of two with one id, the later counts."""
    decoder = msgspec.json.Decoder(StoredScore)
    found = [
        score
        for file in files.segments(directory, files.SCORES)
        for score in files.read_json_lines(file.path, decoder)
        if score.trace_id == trace_id or (session_id is not None and score.session_id == session_id)
    ]
    return list({score.id: score for score in sorted(found, key=lambda score: score.time_ns)}.values())
