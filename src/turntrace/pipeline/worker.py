"""The one background thread, which takes finished records from the app in batches."""

import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from queue import Empty, SimpleQueue
from time import sleep

from turntrace.diagnostics import guard
from turntrace.export.clock import now
from turntrace.finished import Delivery
from turntrace.pipeline.pipeline import Item, Pipeline
from turntrace.records import Generation, Piece, Span

# The thread sleeps between batches, since waking it for each span costs more than the span.
_WAKE_AT_BYTES = 1 << 20
_MOST_BYTES = 32 << 20
_RECORD_BYTES = 1024
_LONGEST_FORK_WAIT = 10.0
# Long enough for Ctrl-C to unwind the program, so that the exit hook can still tell that it died of it.
_UNWINDING = 0.25


class Worker:
    def __init__(self) -> None:
        self._pipelines: dict[Pipeline, None] = {}
        self._reset()

    def _reset(self) -> None:
        self._queue: deque[tuple[Pipeline, Item]] = deque()
        self._bytes = 0
        self.used = False  # Since the last exit flush.
        self.unflushed = False
        self._unwinding = False
        # Unlike an Event, a SimpleQueue may be used from a finalizer or a signal handler.
        self._wake: SimpleQueue[None] = SimpleQueue()
        self._woken = False
        self._lock = threading.RLock()
        self._busy = False
        self._paused: list[bool] = []
        self._thread: threading.Thread | None = None

    def serve(self, pipeline: Pipeline) -> None:
        """Take on a new pipeline, and let go of earlier ones that have nothing left to deliver."""
        self._pipelines = {each: None for each in list(self._pipelines) if each.has_work()} | {pipeline: None}
        self.make_room()

    def submit(self, pipeline: Pipeline, item: Item) -> None:
        self._queue.append((pipeline, item))
        self._bytes += _size(item)
        self.used = self.unflushed = True
        if isinstance(item, Span) and item.interrupted:
            self._unwinding = True
        if pipeline.app is not None and isinstance(item, Span) and item.outcome != "cancelled":
            # The app may flush its own provider as soon as the call returns. A cancelled span may be
            # ending inside a finalizer, where no lock can be taken, so that one is left to the thread.
            self.drain()
        elif not self._woken and (
            self._bytes >= _WAKE_AT_BYTES
            or len(self._queue) >= pipeline.settings.flush_at
            or pipeline.app is not None
        ):
            self.wake()

    def wake(self) -> None:
        self._woken = True
        self._wake.put(None)

    def interrupted(self) -> list[Span]:
        """The queued spans that Ctrl-C may have cancelled."""
        return [item for _, item in list(self._queue) if isinstance(item, Span) and item.interrupted]

    def make_room(self) -> None:
        """Called as a span opens. An app that outruns the thread does its share, so nothing is dropped."""
        if self._thread is None:
            self._thread = threading.Thread(target=self._run, name="turntrace-worker", daemon=True)
            try:
                self._thread.start()
            except RuntimeError:
                return  # The interpreter is exiting, and the exit flush does the work.
        if self._bytes > _MOST_BYTES:
            self.drain()

    def drain(self) -> None:
        with self.turn() as mine:
            if mine:
                self._process()

    def flush(self, timeout: float | None, exiting: bool = False) -> dict[str, Delivery]:
        """Deliver all finished spans, on the calling thread, so it works even if ours has died."""
        if timeout is None:
            timeout = max((each.settings.shutdown_timeout for each in self._pipelines), default=0.0)
        deadline = now() + timeout
        self.unflushed, self.used = False, self.used and not exiting
        with self.turn(timeout) as mine:
            if mine:
                self._process()
                for pipeline in list(self._pipelines):
                    pipeline.seal(hurry=True, exiting=exiting)
        results: dict[str, Delivery] = {}
        for pipeline in list(self._pipelines):
            results |= pipeline.wait(deadline, exiting)
        self.unflushed = self.unflushed or not all(result.ok for result in results.values())
        if not mine:
            for result in results.values():
                result.error = result.error or "timed out before every span was processed"
        return results

    @contextmanager
    def turn(self, timeout: float = -1) -> Iterator[bool]:
        """The sole right to process records. False on a timeout, or if this thread is at it already."""
        if not self._lock.acquire(timeout=timeout):
            yield False
            return
        was_busy, self._busy = self._busy, True
        try:
            yield not was_busy
        finally:
            self._busy = was_busy
            self._lock.release()

    def pause(self) -> None:
        """Before a fork. A child forked while the thread is inside an import would hang on that import."""
        self._paused.append(self._lock.acquire(timeout=_LONGEST_FORK_WAIT))

    def resume(self) -> None:
        if self._paused and self._paused.pop():
            self._lock.release()

    def reset_in_child(self, current: Pipeline | None) -> None:
        self._reset()
        for pipeline in self._pipelines:
            pipeline.reset_in_child()
        self._pipelines = {} if current is None else {current: None}

    def _run(self) -> None:
        wake = self._wake
        while wake is self._wake:
            if self._unwinding:
                self._unwinding = False
                sleep(_UNWINDING)
            with self.turn(), guard("processing spans"):
                self._woken = False
                self._process()
                pipelines = list(self._pipelines)
                for pipeline in pipelines:
                    pipeline.seal_if_due()
            try:
                wake.get(timeout=min((each.settings.flush_interval for each in pipelines), default=1.0))
            except Empty:
                continue

    def _process(self) -> None:
        self._bytes = 0
        # Only what is queued now, so that a busy app cannot keep a flush here for ever.
        for _ in range(len(self._queue)):
            pipeline, item = self._queue.popleft()
            self._pipelines[pipeline] = None
            with guard("processing a span"):
                pipeline.process(item)


def _size(item: Item) -> int:
    if isinstance(item, Generation):
        return _RECORD_BYTES + len(item.request_body or b"") + sum(map(len, item.chunks))
    if isinstance(item, Piece):
        return sum(map(len, item.chunks))
    return _RECORD_BYTES


worker = Worker()
