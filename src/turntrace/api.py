"""Optional calls for apps that want more. Each is harmless when tracing is off."""

import math
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from time import time_ns
from typing import Any

from msgspec import Struct

from turntrace import startup, state
from turntrace.calls import Reply, Request, Usage
from turntrace.diagnostics import guard, warn_once
from turntrace.finished import Delivery, Score
from turntrace.patching.hooks import installations
from turntrace.pipeline.pipeline import UserScore
from turntrace.pipeline.worker import worker
from turntrace.records import Generation, Identity
from turntrace.settings.model import CONTENT_KINDS, PRESETS
from turntrace.tracing import runtime, spans
from turntrace.tracing.activation import CONTEXT, current


@contextmanager
def context(
    *,
    session_id: object = None,
    user_id: object = None,
    tags: Iterable[str] | str | None = None,
    metadata: Mapping[str, Any] | None = None,
    name: str | None = None,
    privacy: str | None = None,
    enabled: bool | None = None,
) -> Iterator[None]:
    """Label everything that is traced inside the block. `privacy` names a preset, and can only narrow."""
    outer = CONTEXT.get()
    identity = Identity(enabled=False)  # If the arguments cannot be read, nothing is recorded.
    with guard("reading turntrace.context"):
        identity = Identity(
            session_id=None if session_id is None else str(session_id),
            user_id=None if user_id is None else str(user_id),
            tags=(tags,) if isinstance(tags, str) else tuple(map(str, tags or ())),
            metadata=dict(metadata or {}),
            name=name,
            privacy=None if privacy is None else _ceiling(privacy),
            enabled=(outer is None or outer.enabled) if enabled is None else enabled,
        ).over(outer)
    token = CONTEXT.set(identity)
    try:
        yield
    finally:
        with suppress(ValueError):  # A generator may be closed by another task than the one that ran it.
            CONTEXT.reset(token)


def _ceiling(privacy: str) -> frozenset[str]:
    preset = privacy.strip().lower().replace("_", "-").replace(" ", "-")
    if preset not in PRESETS:
        warn_once(f"context(privacy=) must be one of {', '.join(PRESETS)}, so metadata-only is used")
    if preset == "full-debug":
        return frozenset(CONTENT_KINDS)
    # These say how content is shown, not whether, so a preset has no say in them.
    return PRESETS.get(preset, frozenset()) | {"paths", "media", "source_metadata"}


def trace_id() -> str | None:
    """The current trace's id as 32 hex digits, or None outside a traced run."""
    span = current()
    return None if span is None else f"{span.trace.id:032x}"


def flush(timeout: float | None = None) -> dict[str, Delivery]:
    """Deliver every finished span, waiting `timeout` seconds at most. Open spans stay open."""
    with guard("flushing"):
        if state.started:
            runtime.pipeline()
        return worker.flush(None if timeout is None else max(0.0, timeout))
    return {}


class Status(Struct, kw_only=True):
    enabled: bool
    destinations: dict[str, Delivery]
    adapters: dict[str, str]  # For each SDK that was imported: `active`, or why not.


def status() -> Status:
    if not state.started:
        return Status(enabled=False, destinations={}, adapters={})
    pipeline = runtime.pipeline()
    disabled = pipeline.settings.disabled_adapters
    adapters = {
        name: each.problem or ("disabled" if name in disabled else "active")
        for name, each in installations.items()
        if each.active or each.problem
    }
    return Status(enabled=pipeline.settings.enabled, destinations=pipeline.status(), adapters=adapters)


def _recording() -> bool:
    if state.started:
        startup.look_after_the_process()
    return state.started and spans.recording("api")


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
        if not all(
            each is None or (isinstance(each, int | float) and 0 <= each < math.inf)
            for each in (*counts, cost)
        ):
            warn_once("record_usage takes numbers of zero or more, so the call is ignored")
            return
        usage = None
        if any(count is not None for count in counts):
            total_in, output, read, written, reasoning = (int(count or 0) for count in counts)
            usage = Usage(
                input=max(0, total_in - read - written),
                cache_read=read,
                cache_write=written,
                output=output,
                reasoning=min(reasoning, output),
            )
        reply = Reply(usage=usage, cost=None if cost is None else float(cost), complete=True)
        spans.end(spans.start(Generation(provider=provider, request=Request(model=model), reply=reply)))


def score(
    name: str, value: bool | float | str, *, comment: str | None = None, trace_id: str | None = None
) -> None:
    """Score the current trace, or the one with `trace_id`; outside any, the `context`'s session."""
    with guard("recording a score"):
        if not _recording():
            return
        if not isinstance(value, str) and not math.isfinite(value):
            warn_once("a score must be a finite number, a boolean or a string, so it is ignored")
            return
        span = current() if trace_id is None else None
        pipeline = (span and span.pipeline) or runtime.pipeline()
        made = Score(id=uuid.uuid4().hex, time_ns=time_ns(), name=name, value=value, comment=comment)
        if span is not None:
            made.trace_id = span.trace.id
            root = span
            while root.parent is not None:
                root = root.parent
            root.note(f"turntrace.score.{name}", value)
        elif trace_id is not None:
            made.trace_id = int(trace_id, 16)
        else:
            labels = CONTEXT.get()
            made.session_id = (labels.session_id if labels else None) or pipeline.settings.session_id
            if made.session_id is None:
                warn_once("score() was called outside a run with no trace_id= or session, so it is ignored")
                return
        worker.submit(pipeline, UserScore(made, span if span and span.pipeline else None, CONTEXT.get()))
