"""What happens to each finished record, in order."""

from typing import TYPE_CHECKING

from turntrace.pipeline import generations
from turntrace.pipeline.loops import Loops
from turntrace.pipeline.outlets import Outlets
from turntrace.pipeline.placement import ToolPlacement
from turntrace.privacy import tool_names
from turntrace.records import Generation, Piece, Run, Span, Tool
from turntrace.settings.model import Settings

if TYPE_CHECKING:
    from turntrace.destinations.app import AppDestination


class Stages:
    def __init__(self, settings: Settings, app: "AppDestination | None") -> None:
        self.settings = settings
        self.outlets = Outlets(settings, app)
        self._tools = ToolPlacement(self.outlets.span)
        self._loops = Loops(self.outlets.span)

    def take_piece(self, piece: Piece) -> None:
        generations.feed(piece.generation, piece.chunks, piece.times, self.settings)

    def take_span(self, span: Span) -> None:
        if isinstance(span, Generation):
            self._take_generation(span)
        elif span.silent:
            return
        elif isinstance(span, Tool):
            self._loops.yield_to(span)
            self._tools.place(span)
        else:
            if isinstance(span, Run):
                self._tools.release(span)
            self.outlets.span(span)

    def _take_generation(self, generation: Generation) -> None:
        try:
            generations.finish(generation, self.settings)
            if generation.silent:
                return
            tool_names.note_declared(generation)
            if generation.parent is None:
                self._loops.take(generation)
            else:
                self.outlets.span(generation)
        finally:
            self._tools.learn(generation)
            generations.let_go(generation)

    def seal(self, hurry: bool, exiting: bool) -> None:
        if hurry:
            self._tools.release_all()
        self._loops.expire(everything=exiting)
        self.outlets.seal(hurry)

    def has_work(self) -> bool:
        undelivered = not all(each.ok for each in self.outlets.status().values())
        return bool(self.outlets.unsealed or self._loops or undelivered)
