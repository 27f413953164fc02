"""What the worker's queue holds besides spans."""

from typing import Literal

from msgspec import Struct

from turntrace.model.finished import Score
from turntrace.records import Event, Generation, Identity, Span


class Piece(Struct):
    """Part of a long reply, handed on so that it is never held whole."""

    generation: Generation
    chunks: list[bytes]
    times: list[int]


class Log(Struct):
    event: Event
    severity: Literal["debug", "info", "warn", "error"]
    span: Span | None
    session_id: str | None
    context: Identity | None


class UserScore(Struct):
    score: Score
    span: Span | None
    context: Identity | None


Item = Span | Piece | Log | UserScore
