"""The rest of the process: its pools, children, other tracers and ways of ending."""

import os

_Table = dict[str, tuple[str, tuple[str, ...]]]

# The same table as `turntrace.agents.ADAPTERS`. These are imported by nearly every program, so they
# are patched only once it imports an SDK.
WITH_AN_SDK: _Table = {
    "pools": ("process.pools", ("concurrent.futures", "multiprocessing")),
    "children": ("process.children", ("subprocess", "multiprocessing")),
    "exit": ("process.exits", ("os", "_signal")),
    "other-tracers": ("process.tracers", ("opentelemetry.sdk.trace",)),
}


def adapters() -> _Table:
    table: _Table = {"celery": ("process.celery", ("celery",))}
    if os.environ.get("AWS_LAMBDA_FUNCTION_NAME"):
        table["aws-lambda"] = ("process.aws_lambda", ("awslambdaric", *lambda_handler()[:1]))
    return table


def lambda_handler() -> tuple[str, ...]:
    """The handler's module and function, if the runtime names them."""
    module, _, function = os.environ.get("_HANDLER", "").replace("/", ".").rpartition(".")
    return (module, function) if module else ()
