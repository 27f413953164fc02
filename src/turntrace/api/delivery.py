"""`turntrace.flush` and `turntrace.status`. Both are harmless when tracing is off."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from msgspec import Struct

from turntrace.model.finished import Delivery
from turntrace.pipeline.pipeline import Pipeline
from turntrace.pipeline.worker import worker
from turntrace.recording import lifecycle
from turntrace.settings.untraced_clients import UNTRACED_CLIENTS
from turntrace.util.diagnostics import guard
from turntrace.util.runtime import runtime


@contextmanager
def _pipeline_for_now() -> Iterator[Pipeline]:
    """Yield a pipeline, and drop it again if unused: the app may have yet to load its `.env`."""
    early, pipeline = runtime.pipeline is None, lifecycle.pipeline()
    yield pipeline
    if early and not runtime.open_spans and all(each == Delivery() for each in pipeline.status().values()):
        runtime.use(None)


def flush(timeout: float | None = None) -> dict[str, Delivery]:
    """Deliver every finished span, waiting `timeout` seconds at most. Open spans stay open."""
    with guard("flushing"), _pipeline_for_now() if runtime.started else nullcontext() as pipeline:
        results = worker.flush(None if timeout is None else max(0.0, timeout))
        if pipeline is not None:
            pipeline.report_losses(results, flushed=True)
        return results
    return {}


class Status(Struct, kw_only=True):
    enabled: bool
    destinations: dict[str, Delivery]
    adapters: dict[str, str]  # For each SDK that was imported: `active`, or why not.


def status() -> Status:
    if not runtime.started:
        return Status(enabled=False, destinations={}, adapters={})
    with _pipeline_for_now() as pipeline:
        worker.drain()  # A span that is still queued would be in no count.
    disabled = pipeline.settings.disabled_adapters
    adapters = {
        name: each.problem or ("disabled" if name in disabled else "active")
        for name, each in runtime.installations.copy().items()  # Another thread may be importing an SDK.
        if each.active or each.problem
    }
    for client in UNTRACED_CLIENTS:
        if not sys.modules.keys().isdisjoint(client.modules):
            adapters[client.distribution] = client.problem()
    pipeline.report_losses(destinations := pipeline.status(), flushed=False)
    return Status(enabled=pipeline.settings.enabled, destinations=destinations, adapters=adapters)
