"""AWS Lambda: an invocation is a job. The process is frozen between them, so each ends with a flush."""

import os
import sys
from functools import partial
from typing import Any

from turntrace.adapter import Adapter, Call, Wrap
from turntrace.pipeline.worker import worker
from turntrace.process.jobs import job
from turntrace.settings.adapters import lambda_handler
from turntrace.util.diagnostics import guard

MAX_FLUSH_SECONDS = 2.0


def _flush() -> None:
    with guard("flushing after a request"):
        if worker.unflushed:
            worker.flush(MAX_FLUSH_SECONDS)


def _wait_for_request(wait: Any, client: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Flush between requests. The answer has been sent, so the function's caller does not wait for us."""
    _flush()
    return wait(*args, **kwargs)


def _invoke(handle: Any, /, *args: Any, **kwargs: Any) -> Any:
    with job("aws-lambda", os.environ.get("AWS_LAMBDA_FUNCTION_NAME")) as unit:
        if unit is not None:
            unit.hosts_requests = True  # As with Mangum. The request has a route, and headers with labels.
        return handle(*args, **kwargs)


def _handle_request(handle_request: Any, _: None, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    call = Call(handle_request, None, args, kwargs)
    with guard("finding a function's handler"):
        call.replace("request_handler", partial(_invoke, call.arg("request_handler")))
    return handle_request(*call.args, **call.kwargs)


def _handler(handle: Any, _: None, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    try:
        return _invoke(handle, *args, **kwargs)
    finally:
        if "awslambdaric.bootstrap" not in sys.modules:  # A custom runtime has no better moment.
            _flush()


ADAPTER = Adapter(
    requires=["awslambdaric>=2"],
    patches=[
        Wrap(
            "awslambdaric.lambda_runtime_client:LambdaRuntimeClient.wait_next_invocation", _wait_for_request
        ),
        Wrap("awslambdaric.bootstrap:handle_event_request", _handle_request, optional=True),
        Wrap(":".join(lambda_handler()), _handler, optional=True),
    ],
)
