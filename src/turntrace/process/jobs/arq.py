"""arq: a job has no headers, so the context is one more key beside its arguments, which arq ignores."""

import pickle
from contextlib import ExitStack
from contextvars import ContextVar
from typing import Any

from turntrace.adapter import Adapter, Call, Unit, Wrap, before, guard, suppress, warn_once
from turntrace.process.handover import pack
from turntrace.process.jobs import HEADER, job


class _Running(ExitStack):
    """A job's stay in its context, which can begin only once the worker has fetched it."""

    unit: Unit | None = None


_running: ContextVar[_Running | None] = ContextVar("turntrace.arq.job", default=None)


def _serialize_job(serialize: Any, _: None, args: Any, kwargs: Any) -> Any:
    if (header := pack()) is None:
        return serialize(*args, **kwargs)
    dump = kwargs.get("serializer") or pickle.dumps
    with suppress(Exception):
        return serialize(*args, **kwargs | {"serializer": lambda data: dump({**data, HEADER: header})})
    plain = serialize(*args, **kwargs)
    warn_once(f"arq's job_serializer refuses the key '{HEADER}', so jobs go without labels and restrictions")
    return plain


async def _run_job(run: Any, worker: Any, args: Any, kwargs: Any) -> Any:
    with _Running() as running:
        _running.set(running)  # The worker makes a task for each job.
        return await run(*args, **kwargs)


def _deserialize_job(deserialize: Any, _: None, args: Any, kwargs: Any) -> Any:
    load, loaded = kwargs.get("deserializer") or pickle.loads, []

    def load_and_keep(raw: bytes) -> Any:
        loaded.append(load(raw))
        return loaded[0]

    fields = deserialize(*args, **kwargs | {"deserializer": load_and_keep})
    with guard("reading an arq job"):
        if (running := _running.get()) is not None:
            running.unit = running.enter_context(job("arq", fields[0], loaded[0].get(HEADER)))
    return fields


def _note_failure(call: Call) -> None:
    running = _running.get()
    if running is not None and running.unit is not None and not call.arg("success"):
        running.unit.error = call.arg("result")


ADAPTER = Adapter(
    requires=["arq>=0.25"],
    patches=[
        Wrap("arq.connections:serialize_job", _serialize_job),
        Wrap("arq.worker:Worker.run_job", _run_job, always=True),
        Wrap("arq.worker:deserialize_job_raw", _deserialize_job, always=True),
        before("arq.worker:serialize_result", _note_failure),
    ],
)
