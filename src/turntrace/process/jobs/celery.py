"""Celery: the context travels in a message header."""

from collections.abc import Callable
from typing import Any

from turntrace.adapter import Adapter, Call, Wrap, before, guard
from turntrace.process.handover import pack
from turntrace.process.jobs import HEADER, job


def _send_task(call: Call) -> None:
    if (header := pack()) is not None:
        call.replace("headers", {**(call.arg("headers") or {}), HEADER: header})


def _build_tracer(build: Any, _: None, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Callable[..., Any]:
    run_task: Callable[..., Any] = build(*args, **kwargs)
    name = args[0] if args else kwargs["name"]

    def run_as_job(uuid: str, args: Any, kwargs: Any, request: dict[str, Any] | None = None) -> Any:
        with job("celery", name, (request or {}).get(HEADER)) as unit:
            result = run_task(uuid, args, kwargs, request)
            with guard("reading a task's outcome"):
                if unit is not None and result.info is not None and result.info.state == "FAILURE":
                    unit.error = result.info.retval
            return result

    return run_as_job


ADAPTER = Adapter(
    requires=["celery>=5.3"],
    patches=[
        before("celery.app.base:Celery.send_task", _send_task),
        # Builds the function that a worker calls for each message, whatever its pool.
        Wrap("celery.app.trace:build_tracer", _build_tracer, always=True),
    ],
)
