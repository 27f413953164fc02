"""Agent Framework: follows a `ResponseStream` through its own hooks, so that the app gets the very object."""

import weakref
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from turntrace.adapter import Activation, Patch, discard, end, guard
from turntrace.records import Span

Reader = Callable[[Span, Any], None]


def now_or_streamed(patch: Patch) -> Patch:
    """Adapt `patch` to a call that gives either its result or a `ResponseStream` that ends in it."""
    finish, each = patch.finish, patch.each

    def read(span: Span, result: Any) -> None:
        watch = _Watch(span, finish, each)
        if not hasattr(result, "with_pull_context_manager"):
            watch.read(finish, result)
            return
        result.with_pull_context_manager(lambda: watch)
        result.with_result_hook(watch.finished).with_cleanup_hook(watch.cleaned_up)
        if each is not None:
            result.with_transform_hook(watch.updated)
        # No hook fires for a stream that the app drops.
        weakref.finalize(result, watch.dropped).atexit = False
        span.held = True

    return replace(patch, finish=read, each=None)


class _Watch:
    """Makes the span current while an update is pulled, and ends it. It must not keep the stream alive."""

    def __init__(self, span: Span, finish: Reader | None, each: Reader | None) -> None:
        self._span, self._finish, self._each = span, finish, each
        self._inside = Activation(span)
        self._depth = 0
        self._pulled = self._exhausted = False

    def __enter__(self) -> None:
        self._pulled = True
        self._depth += 1
        if self._depth == 1:
            self._inside.__enter__()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._depth -= 1
        if self._depth == 0:
            self._inside.__exit__()
        if isinstance(error, StopAsyncIteration):
            self._exhausted = True
        elif error is not None:
            end(self._span, error)

    def updated(self, update: Any) -> None:
        self.read(self._each, update)

    def finished(self, result: Any) -> None:
        if self._exhausted:
            self.read(self._finish, result)
        self.dropped()

    def cleaned_up(self) -> None:
        if not self._exhausted:
            self.dropped()

    def dropped(self) -> None:
        if self._pulled:
            end(self._span, None if self._exhausted else GeneratorExit())
        else:
            discard(self._span)

    def read(self, reader: Reader | None, value: Any) -> None:
        if reader is not None and not self._span.ended:
            with guard("reading a stream for the agent-framework adapter"):
                reader(self._span, value)
