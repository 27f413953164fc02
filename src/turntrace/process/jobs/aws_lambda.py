"""AWS Lambda: an invocation is a job. The process is frozen between them, so each ends with a flush."""

import os
import sys
from functools import partial
from typing import Any

from turntrace.adapter import Adapter, Call, Wrap, before
from turntrace.pipeline.worker import worker
from turntrace.process.jobs import job
from turntrace.settings.adapters import lambda_handler
from turntrace.util.diagnostics import guard

MAX_FLUSH_SECONDS = 2.0
_CLIENT = "awslambdaric.lambda_runtime_client:LambdaRuntimeClient"


def _flush() -> None:
    with guard("flushing after a request"):
        if worker.unflushed:
            worker.flush(MAX_FLUSH_SECONDS)


def _invoke(handle: Any, /, *args: Any, **kwargs: Any) -> Any:
    with job("aws-lambda", os.environ.get("AWS_LAMBDA_FUNCTION_NAME")) as unit:
        if unit is not None:
            unit.hosts_requests = True  # As with Mangum. The request has a route, and headers with labels.
        return handle(*args, **kwargs)


def _make_job(call: Call) -> None:
    call.replace("request_handler", partial(_invoke, call.arg("request_handler")))


def _handler(handle: Any, _: None, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    try:
        return _invoke(handle, *args, **kwargs)
    finally:
        if "awslambdaric.bootstrap" not in sys.modules:  # A custom runtime has no better moment.
            _flush()


ADAPTER = Adapter(
    requires=["awslambdaric>=2"],
    patches=[
        # The answer has been sent by then, so the function's caller does not wait for us.
        before(f"{_CLIENT}.wait_next_invocation", lambda call: _flush()),
        before("awslambdaric.bootstrap:handle_event_request", _make_job, optional=True),
        Wrap(":".join(lambda_handler()), _handler, optional=True),
    ],
)
