"""One step of the pipeline, with the work that waits for it."""

from collections import deque
from collections.abc import Callable
from typing import TypeVarTuple

from turntrace.util.diagnostics import guard

Arguments = TypeVarTuple("Arguments")


class Stage(deque[tuple[*Arguments]]):
    """The arguments of each call of `step` that has yet to be made."""

    def __init__(self, step: Callable[[*Arguments], object], doing: str) -> None:
        self._step, self._guard = step, guard(doing)

    def run(self) -> None:
        """Make the calls. A fault or an interruption costs only the one at hand."""
        step = self._step
        while self:
            with self._guard:
                while self:
                    step(*self.popleft())
