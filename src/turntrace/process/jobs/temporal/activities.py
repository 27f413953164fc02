"""Activities. One that a run starts for itself, as for a model call, is part of that run and not a job."""

import sys
from contextlib import ExitStack
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from turntrace.adapter import ContentOrigin, Wrap, current, guard
from turntrace.process.handover import unpacked
from turntrace.process.jobs import job
from turntrace.process.jobs.temporal import headers
from turntrace.recording import lifecycle
from turntrace.recording.activation import exported_span, within
from turntrace.records import CONTEXT, Generation, Purpose, Run, Scope, Span

_RUN_HEADER = "turntrace-run"


class _RunFacts(Struct):
    """What a model call needs to know of its run."""

    agent: str
    purpose: Purpose | None
    origin: ContentOrigin | None


def hand_over_run(request: Any) -> None:
    """Leave a model call in progress to the activity that will make it, and describe the run to that."""
    span, purpose = current(), None
    while isinstance(span, Scope | Generation):
        if isinstance(span, Generation) and not span.silent:
            span.silent = "elsewhere"
        purpose = purpose or span.purpose
        span = span.parent
    if isinstance(span, Run):
        facts = _RunFacts(str(span.active_agent or span.name), purpose, _origin_of(span))
        headers.attach(request, msgspec.json.encode(facts).decode(), _RUN_HEADER)


def _origin_of(run: Run) -> ContentOrigin | None:
    origin = run.origin
    if origin is None or origin.written_calls or run.written_calls:
        return None
    # The prompt of a run inside another may have been written by a model.
    mixed_roles = origin.mixed_roles or run.mixed_roles or run.run is not None
    return replace(origin, mixed_roles=mixed_roles, mixed_system=origin.mixed_system or run.mixed_system)


def _inside_run(sender: Span, facts: _RunFacts) -> Scope:
    """Return a scope under a stand-in for the workflow's run, which is never started and never exported."""
    trace, pipeline = sender.trace, lifecycle.pipeline()
    run = Run(
        name=facts.agent,
        active_agent=facts.agent,
        origin=facts.origin,
        prompt_number=1,  # Or the session would count it as a prompt.
        span_id=trace.parent_id,
        trace=trace,
        pipeline=pipeline,
        under_tool=trace.under_tool,
        context=CONTEXT.get(),
    )
    if pipeline.live:
        from opentelemetry.trace import get_current_span

        run.live = get_current_span(trace.otel_context)
    return Scope(parent=run, run=run, trace=trace, pipeline=pipeline, purpose=facts.purpose)


async def _execute(execute: Any, inbound: Any, args: Any, kwargs: Any) -> Any:
    with ExitStack() as stay:
        with guard("reading an activity's context"):
            request = args[0] if args else kwargs["input"]
            if (header := headers.read(request)) is not None:
                stay.enter_context(unpacked(header))
            if (facts := headers.read(request, _RUN_HEADER)) and (sender := exported_span()) is not None:
                scope = _inside_run(sender, msgspec.json.decode(facts, type=_RunFacts))
                stay.enter_context(within(scope, CONTEXT.get()))
            stay.enter_context(job("temporal", sys.modules["temporalio.activity"].info().activity_type))
        return await execute(*args, **kwargs)


PATCHES = [Wrap("temporalio.worker._activity:_ActivityInboundImpl.execute_activity", _execute, always=True)]
