"""What the worker's queue holds besides spans."""

from collections.abc import Callable
from typing import Literal

from msgspec import Struct

from turntrace.model.finished import Score
from turntrace.pipeline.identity import identity_of, of_process
from turntrace.records import Event, Generation, Identity, Span
from turntrace.settings.model import Settings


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

    def identity(self, settings: Settings) -> Identity:
        if self.span is not None:
            return identity_of(self.span, cache=False)
        own = Identity(session_id=self.session_id or settings.session_id, user_id=settings.user_id)
        return (self.context.over(own) if self.context else own).over(of_process())


class UserScore(Struct):
    score: Score
    span: Span | None
    context: Identity | None

    def identity(self) -> Identity:
        around = identity_of(self.span, cache=False) if self.span else of_process()
        return self.context.over(around) if self.context else around


Item = Span | Piece | Log | UserScore
Next = Callable[[Span], None]  # The stage to which another hands each record that it is done with.
