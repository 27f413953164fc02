"""Ending records on the caller's thread: the outcome, a snapshot of the output, and the worker's queue."""

import sys

from turntrace.model.fingerprint import fingerprint
from turntrace.pipeline.worker import worker
from turntrace.privacy import snapshot
from turntrace.records import Generation, Run, Scope, Span, Tool
from turntrace.util.clock import now_ns
from turntrace.util.diagnostics import swallow
from turntrace.util.runtime import runtime


def end(span: Span, error: BaseException | None = None) -> None:
    """End `span`, once. It only queues the record, as the garbage collector may be the caller."""
    if runtime.open_spans.pop(span, True):
        return  # Ended already, or inherited through a fork and so the parent's to end.
    span.ended, span.state = True, None
    span.end_ns = span.end_ns or now_ns()
    if span.run is not None:
        span.run.open.pop(span, None)
    if type(span) is Generation:
        span.exchange.keep_alive = None
    elif type(span) is Scope:
        return
    try:
        try:
            if span.trace.execution is not None:
                span.trace.execution.finish(span)
            if error is not None:
                _record_error(span, error)
            if type(span) is Tool and span.pipeline.settings.findings:
                _fingerprint_result(span, error)
            elif type(span) is not Generation and isinstance(span, Run) and span.open:
                _end_leftovers(span)
            if span.output is not None:
                output, span.output = span.output, None
                if span.pipeline.settings.captured:
                    span.output = snapshot.of_output(span, output)
        finally:
            worker.submit(span.pipeline, span)
    except Exception as fault:
        swallow(fault, "ending a span")


def discard(span: Span) -> None:
    """Close `span` without exporting it."""
    if not span.ended:
        span.silent = "discarded"
        end(span)


def abandon(generation: Generation, error: BaseException | None = None) -> None:
    """End a stream that `error` broke, or else that the app closed or dropped, at the last chunk it read."""
    if error is not None and not isinstance(error, GeneratorExit):
        end(generation, error)
    elif not generation.ended:
        _cancel(generation, sys.exception())
        exchange = generation.exchange
        generation.end_ns = max([exchange.last_read_ns, *exchange.times[-1:]]) if exchange.idle else 0
        end(generation)


def _fingerprint_result(tool: Tool, error: BaseException | None) -> None:
    result = tool.output if tool.output is not None else error.args if error else tool.error_text
    if result is not None and tool.output_print is None:  # An adapter may not have seen it.
        tool.output_print = fingerprint(result)


def _record_error(span: Span, error: BaseException) -> None:
    if not isinstance(error, Exception) or type(error).__name__ == "CancelledError":
        _cancel(span, error)
    elif span.outcome in (None, "ok"):
        span.fail(type(error).__name__)
        if "errors" in span.pipeline.settings.captured:
            span.error_text = str(error)


def _cancel(span: Span, cause: BaseException | None) -> None:
    if span.outcome is not None:
        return
    # asyncio cancels its tasks while it handles the exception that is ending the program.
    if isinstance(cause, SystemExit) or isinstance(getattr(cause, "__context__", None), SystemExit):
        span.outcome, span.terminated_by = "incomplete", "shutdown"
    else:
        span.outcome = "cancelled"
        span.interrupted = cause is not None and not isinstance(cause, Exception | GeneratorExit)


def _end_leftovers(run: Run) -> None:
    """End the open spans of a run that was stopped. Background work of a finished run goes on."""
    stopped = run.outcome in ("cancelled", "error", "incomplete")
    for span in reversed(list(run.open)):
        if isinstance(span, Generation) and span.exchange.idle and run.terminated_by is None:
            abandon(span)
        elif run.terminated_by is not None:
            span.outcome, span.terminated_by = "incomplete", run.terminated_by
            end(span)
        elif stopped and not isinstance(span, Generation):
            span.outcome, span.interrupted = span.outcome or "cancelled", run.interrupted
            end(span)
