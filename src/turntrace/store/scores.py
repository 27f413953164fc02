"""Scores in the store: JSON Lines in files of their own, as a score may come long after its trace."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from turntrace.model.finished import Score
from turntrace.otlp.encoding import well_formed
from turntrace.store import files


class StoredScore(Struct, omit_defaults=True):
    id: str
    time_ns: int
    name: str
    value: bool | int | float | str
    trace_id: str | None = None
    session_id: str | None = None
    comment: str | None = None


def line_of(score: Score) -> bytes:
    stored = StoredScore(
        well_formed(score.id),
        score.time_ns,
        well_formed(score.name),
        well_formed(score.value) if isinstance(score.value, str) else score.value,
        f"{score.trace_id:032x}" if score.trace_id else None,
        score.session_id and well_formed(score.session_id),
        score.comment and well_formed(score.comment),
    )
    # The break comes first, so that a line which was cut short cannot spoil the next.
    return b"\n" + msgspec.json.encode(stored)


def scores_of(directory: Path, trace_id: int, session_id: object) -> list[StoredScore]:
    """Return the scores of a trace and of its session, oldest first. Of two with one id, the later counts."""
    trace = f"{trace_id:032x}"
    found = [
        score
        for score in _read(directory)
        if score.trace_id == trace or (score.session_id is not None and score.session_id == session_id)
    ]
    return list({score.id: score for score in sorted(found, key=lambda score: score.time_ns)}.values())


def _read(directory: Path) -> Iterable[StoredScore]:
    decode = msgspec.json.Decoder(StoredScore).decode
    for file in files.segments(directory, files.SCORES):
        with suppress(OSError):
            for line in Path(file.path).read_bytes().split(b"\n"):
                with suppress(msgspec.DecodeError, UnicodeDecodeError):
                    yield decode(line)
