"""The one fork hook. Each part of the package registers its step, and `Step` says in which order they run."""

import os
from collections.abc import Callable
from enum import IntEnum, auto
from functools import partial

from turntrace.util.diagnostics import guard


class Step(IntEnum):
    THREADS = auto()  # First, so that the locks which later steps make are of the child's kind.
    CACHES = auto()  # What describes the parent, such as its process id.
    REDACT_IMPORT = auto()
    RECORDING = auto()  # Pauses the worker, and in the child drops the parent's spans.
    OWN_IMPORTS = auto()  # After the pause, so that the worker begins no other import.
    SIGNALS = auto()  # Last, so that a SIGTERM that was held back finds the child ready.


_actions: dict[str, list[tuple[Step, Callable[[], object]]]] = {
    "before": [],
    "after_in_parent": [],
    "after_in_child": [],
}


def register(step: Step, **actions: Callable[[], object]) -> None:
    """Add to a step. The keywords are those of `os.register_at_fork`."""
    for moment, action in actions.items():
        _actions[moment].append((step, action))


def _run(moment: str) -> None:
    for _, action in sorted(_actions[moment], key=lambda each: each[0]):
        with guard("handling a fork"):
            action()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(**{moment: partial(_run, moment) for moment in _actions})
