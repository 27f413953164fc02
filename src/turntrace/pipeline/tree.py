"""Reads each finished record, and hands it on once its place in the trace is known."""

from turntrace.model.finished import FlushReason
from turntrace.pipeline import generations, scores
from turntrace.pipeline.identity import note_requested
from turntrace.pipeline.items import Next, Piece
from turntrace.pipeline.loops import Loops
from turntrace.pipeline.placement import ToolPlacement
from turntrace.pipeline.provider_tools import provider_tools_of
from turntrace.pipeline.roots import Roots
from turntrace.pipeline.routes import Scheduler
from turntrace.pipeline.unfinished import Unfinished
from turntrace.records import Generation, Root, Run, Span, Tool
from turntrace.settings.model import Settings


class Tree:
    """A tool may wait for its call, a call for its loop, and then any record for its unit's root."""

    def __init__(
        self, settings: Settings, unread_tools: dict[str, Tool], worker: Scheduler, then: Next
    ) -> None:
        self._settings, self._unread_tools, self._worker, self._export = settings, unread_tools, worker, then
        self._roots = Roots(then=self._hand_on)
        self._loops = Loops(unread_tools, then=self._roots.admit)
        self._tools = ToolPlacement(then=self._loops.pass_on)
        self.unfinished = Unfinished(settings, self._loops, self._roots)

    def read_piece(self, piece: Piece) -> None:
        generations.feed(piece.generation, piece.chunks, piece.times)

    def read(self, call: Generation) -> None:
        try:
            generations.finish(call)
        except BaseException:
            call.silent = "discarded"  # Tools and roots must still stop waiting for it.
            raise

    def add(self, record: Span) -> None:
        if isinstance(record, Generation):
            try:
                if record.silent:
                    self._loops.held.extend_lineage(record)
                    generations.drop_payloads(record)
                elif record.run is None and not isinstance(record.parent, Tool):
                    self._loops.take(record)
                else:
                    self._loops.pass_on(record)
            finally:
                self._tools.learn(record)
        elif isinstance(record, Tool):
            self._unread_tools.pop(str(record.call_id), None)
            if not record.silent:
                self._loops.hand_over(record)
                self._tools.place(record)
        elif isinstance(record, Root):
            self._roots.end(record)
        elif not record.silent:
            if isinstance(record, Run):
                self._tools.release(record)
            self._loops.pass_on(record)
        if record.silent:
            if record.silent == "elsewhere":
                scores.count(record)
            self._roots.done_with(record)

    def _hand_on(self, record: Span) -> None:
        if not isinstance(record, Generation):
            self._export(record)
            return
        note_requested(record)
        self._export(record)
        if record.reply is not None and record.reply.provider_tools:
            for tool in provider_tools_of(record):
                self._export(tool)

    def expire(self, reason: FlushReason) -> None:
        """Hand on the records that may wait no longer."""
        if reason is not FlushReason.DUE:
            self._tools.release()
        self._loops.expire(reason)
        self._roots.expire(self._settings.flush_interval if reason is FlushReason.DUE else 0)
        if self._roots.waiting:
            self._worker.seal_for(self._roots.longest_wait_seconds())

    def has_work(self) -> bool:
        return bool(self._roots.waiting or self._loops.waiting or self.unfinished.journals)
