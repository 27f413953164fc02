"""AWS Lambda freezes the process between requests, so each one ends with a flush."""

import sys
from typing import Any

from turntrace.adapter import Adapter, Wrap
from turntrace.pipeline.worker import worker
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


def _handler(handle: Any, _: None, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    try:
        return handle(*args, **kwargs)
    finally:
        if "awslambdaric.bootstrap" not in sys.modules:  # A custom runtime has no better moment.
            _flush()


ADAPTER = Adapter(
    requires=["awslambdaric>=2"],
    patches=[
        Wrap(
            "awslambdaric.lambda_runtime_client:LambdaRuntimeClient.wait_next_invocation", _wait_for_request
        ),
        Wrap(":".join(lambda_handler()), _handler, optional=True),
    ],
)
