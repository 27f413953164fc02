"""Optional calls for apps that want more. Each is harmless when tracing is off."""

import math
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from time import time_ns
from typing import SupportsFloat

from msgspec import Struct

from turntrace.api.context import context
from turntrace.model import keys
from turntrace.model.calls import Reply, Request, Usage, unstated
from turntrace.model.finished import Delivery, Score
from turntrace.pipeline.pipeline import Pipeline, UserScore
from turntrace.pipeline.worker import worker
from turntrace.recording import runtime, spans
from turntrace.recording.activation import current
from turntrace.records import CONTEXT, Generation
from turntrace.startup import control
from turntrace.startup.import_hooks import installations
from turntrace.util import state
from turntrace.util.diagnostics import guard, warn_once

__all__ = ["context", "flush", "record_usage", "score", "status", "trace_id"]


def trace_id() -> str | None:
    """The current trace's id as 32 hex digits, or None outside a traced run."""
    span = current()
    return None if span is None else f"{span.trace.id:032x}"


@contextmanager
def _pipeline_for_now() -> Iterator[Pipeline]:
    """Only a traced call fixes the settings, as the app may have yet to load its `.env`."""
    early, pipeline = state.pipeline is None, runtime.pipeline()
    yield pipeline
    if early and not runtime.open_spans and all(each == Delivery() for each in pipeline.status().values()):
        state.pipeline = None


def flush(timeout: float | None = None) -> dict[str, Delivery]:
    """Deliver every finished span, waiting `timeout` seconds at most. Open spans stay open."""
    with guard("flushing"), _pipeline_for_now() if state.started else nullcontext():
        return worker.flush(None if timeout is None else max(0.0, timeout))
    return {}


class Status(Struct, kw_only=True):
    enabled: bool
    destinations: dict[str, Delivery]
    adapters: dict[str, str]  # For each SDK that was imported: `active`, or why not.


def status() -> Status:
    if not state.started:
        return Status(enabled=False, destinations={}, adapters={})
    with _pipeline_for_now() as pipeline:
        worker.drain()  # A span that is still queued would be in no count.
    disabled = pipeline.settings.disabled_adapters
    adapters = {
        name: each.problem or ("disabled" if name in disabled else "active")
        for name, each in installations.items()
        if each.active or each.problem
    }
    return Status(enabled=pipeline.settings.enabled, destinations=pipeline.status(), adapters=adapters)


def _recording() -> bool:
    if state.started:
        control.look_after_the_process()
    return state.started and spans.recording("api")


def _is_number(value: object) -> bool:
    """A `Decimal` and NumPy's numbers count."""
    return isinstance(value, SupportsFloat) and math.isfinite(value)


def record_usage(
    model: str | None = None,
    *,
    input_tokens: int | None = None,
    output_tokens: int | None = None,
    cache_read_tokens: int | None = None,
    cache_write_tokens: int | None = None,
    reasoning_tokens: int | None = None,
    cost: float | None = None,
    provider: str | None = None,
) -> None:
    """Record model use that turntrace cannot see, such as a tool's own, under the current span.

    As on the span, `input_tokens` includes the cached ones and `output_tokens` the reasoning ones.
    A `cost` in USD, zero too, counts as provided.
    """
    counts = (input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, reasoning_tokens)
    with guard("recording usage"):
        if not _recording():
            return
        if not all(each is None or (_is_number(each) and each >= 0) for each in (*counts, cost)):
            warn_once("record_usage takes numbers of zero or more, so the call is ignored")
            return
        usage = None
        if any(count is not None for count in counts):
            total_in, output, read, written, reasoning = (int(count or 0) for count in counts)
            usage = Usage(
                input=max(0, total_in - read - written),
                cache_read=read,
                cache_write=written,
                output=reasoning if output_tokens is None else output,
                reasoning=reasoning if output_tokens is None else min(reasoning, output),
                unstated=unstated(input_tokens, output_tokens),
            )
        reply = Reply(usage=usage, cost=None if cost is None else float(cost), complete=True)
        request = Request(model=model and str(model))
        spans.end(spans.start(Generation(provider=provider and str(provider), request=request, reply=reply)))


def score(
    name: str,
    value: bool | float | str,
    *,
    comment: str | None = None,
    trace_id: str | None = None,
    id: str | None = None,
) -> None:
    """Score the current trace, or the one with `trace_id`; outside any, the `context`'s session.

    A score with the `id` of an earlier one replaces it.
    """
    with guard("recording a score"):
        if not _recording():
            return
        if not isinstance(value, str) and not _is_number(value):
            warn_once("a score must be a finite number, a boolean or a string, so it is ignored")
            return
        if not isinstance(value, str | int):
            value = float(value)
        digits = str(trace_id).strip().replace("-", "")
        if trace_id is not None and not re.fullmatch("[0-9a-fA-F]{32}", digits):
            warn_once("score(trace_id=) must be 32 hex digits, so the score is ignored")
            return
        span = current() if trace_id is None else None
        pipeline = (span and span.pipeline) or runtime.pipeline()
        score_id = uuid.uuid4().hex if id is None else str(id)
        made = Score(id=score_id, time_ns=time_ns(), name=name, value=value, comment=comment)
        if span is not None:
            made.trace_id, made.on_span = span.trace.id, True
            root = span
            while root.parent is not None:
                root = root.parent
            root.note(f"{keys.SCORE_PREFIX}{name}", value)
        elif trace_id is not None:
            made.trace_id = int(digits, 16)
        else:
            labels = CONTEXT.get()
            made.session_id = (labels.session_id if labels else None) or pipeline.settings.session_id
            if made.session_id is None:
                warn_once("score() was called outside a run with no trace_id= or session, so it is ignored")
                return
        worker.make_room()
        worker.submit(pipeline, UserScore(made, span if span and span.pipeline else None, CONTEXT.get()))
