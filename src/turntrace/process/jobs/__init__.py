"""Job queues and runtimes: each job is a unit, and runs in the context that it was sent from."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from turntrace.adapter import Unit, guard, unit
from turntrace.process.handover import unpacked
from turntrace.recording.spans import switched_on

HEADER = "turntrace"


@contextmanager
def job(adapter: str, name: object, header: str | None = None) -> Iterator[Unit | None]:
    """Run a job in its sender's context. Give its unit, or None if it is only part of other work."""
    with ExitStack() as stay:
        made = None
        if header is not None:
            stay.enter_context(unpacked(header))
        with guard("beginning a job"):
            if switched_on(adapter):
                made = stay.enter_context(unit(str(name), "jobs"))
        yield made
