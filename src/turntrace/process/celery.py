"""Celery: a task sent from inside a run is part of it, on whichever machine it runs."""

from collections.abc import Callable
from typing import Any

from turntrace.adapter import Adapter, Wrap
from turntrace.process.handover import pack, unpacked
from turntrace.recording.spans import switched_on

_HEADER = "turntrace"


def _send_task(send: Any, app: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if switched_on("celery") and (packed := pack()) is not None:
        kwargs = {**kwargs, "headers": {**(kwargs.get("headers") or {}), _HEADER: packed}}
    return send(*args, **kwargs)


def _build_tracer(build: Any, _: None, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Callable[..., Any]:
    run_task: Callable[..., Any] = build(*args, **kwargs)

    def run_in_context(uuid: str, args: Any, kwargs: Any, request: dict[str, Any] | None = None) -> Any:
        packed = (request or {}).get(_HEADER)
        if packed is None:
            return run_task(uuid, args, kwargs, request)
        with unpacked(packed):
            return run_task(uuid, args, kwargs, request)

    return run_in_context


ADAPTER = Adapter(
    requires=["celery>=5.3"],
    patches=[
        Wrap("celery.app.base:Celery.send_task", _send_task),
        # Builds the function that a worker calls for each message, whatever its pool.
        Wrap("celery.app.trace:build_tracer", _build_tracer, always=True),
    ],
)
