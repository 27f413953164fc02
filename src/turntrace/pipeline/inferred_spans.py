"""Builds the runs and tools that nobody saw, from the model calls around them."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from turntrace.model import keys
from turntrace.model.calls import Reply
from turntrace.model.fingerprint import Fingerprint, fingerprint
from turntrace.model.messages import Prompt, ToolCall, ToolResult
from turntrace.model.origin import AS_LABELLED
from turntrace.pipeline.loop_history import newest_calls, newest_user_text, text_of
from turntrace.pipeline.waiting_loops import Loop
from turntrace.privacy import snapshot
from turntrace.records import Generation, Run, Span, Tool, ids


def open_run(call: Generation, prompt: Prompt) -> Run:
    """Return a new run in the place of `call`, which is its first."""
    name = call.settings.agent_name or call.settings.service_name
    run = Run(origin=AS_LABELLED, name=name, parent=call.parent, run=call.run)
    derive(run, call, call.start_ns, call.end_ns)
    run.note(keys.INFERRED, True)
    if run.settings.captured:
        run.input = newest_user_text(prompt)
        run.input = run.input and snapshot.of_input(run)
    run.pipeline.begin_live(run)
    return run


def set_answer(run: Run, reply: Reply) -> None:
    """Make a reply's text the run's output, or else the arguments of the call that was forced."""
    if reply.choices:
        forced = _client_calls(reply)
        run.output_is_state = bool(forced)  # They may be a real tool's, so they are kept as closely.
        run.output = snapshot.of_output(run, forced[0].arguments if forced else text_of(reply.choices[0]))


def tools_of(loop: Loop, results: list[ToolResult], answer: Generation) -> Iterator[Tool]:
    """Infer a span for each tool call that `results` answer, unless an adapter has seen it."""
    by_id = {result.id: result for result in results if result.id}
    distinct = len(by_id) == len(results)
    arguments = _argument_prints(loop, answer) if answer.settings.findings else []
    for index, asked in enumerate(loop.calls):
        in_order = results[index] if index < len(results) else None
        result = by_id.get(asked.id) if asked.id and distinct else in_order
        if result is None or index not in (loop.asker.unseen_calls or ()):
            continue
        tool = Tool(name=asked.name, call_id=asked.id, run=loop.run, parent=loop.asker, declared=False)
        derive(tool, loop.asker, loop.asker.end_ns, answer.start_ns)
        tool.note(keys.INFERRED, True)
        if result.is_error:
            tool.fail("tool_error")
        else:
            tool.outcome = "unknown"  # Most loops send an exception's text as an ordinary result.
        if arguments:
            tool.input_print = arguments[index]
            tool.output_print = _result_print(result)
        if tool.settings.captured:
            tool.input = loop.arguments[index] if index < len(loop.arguments) else None
            tool.output = snapshot.of_output(tool, result.result)
        yield tool


def _result_print(result: ToolResult) -> Fingerprint | None:
    media = [each.base64 or each.uri for each in result.media]
    return fingerprint([result.result, *media] if media else result.result)


def _argument_prints(loop: Loop, answer: Generation) -> list[Fingerprint | None]:
    """With content off most replies' arguments go unread, so take them from the request that repeats them."""
    if loop.argument_prints or answer.request is None or answer.request.prompt is None:
        return loop.argument_prints
    calls = newest_calls(answer.request.prompt, len(loop.calls))
    is_same = [each.name for each in calls] == [each.name for each in loop.calls]
    return [fingerprint(each.arguments) for each in calls] if is_same else []


def arguments_in(reply: Reply, call: Generation) -> list[Any]:
    """Return only as much of each tool call's arguments as its span may show."""
    tool = partial(Tool, pipeline=call.pipeline, context=call.context)
    return [snapshot.of_input(tool(name=each.name, input=each.arguments)) for each in _client_calls(reply)]


def _client_calls(reply: Reply) -> list[ToolCall]:
    parts = reply.choices[0].parts if reply.choices else []
    return [part for part in parts if isinstance(part, ToolCall) and not part.server_side]


def derive(span: Span, source: Generation, start_ns: int, end_ns: int) -> None:
    """Make `span` a finished record of the same trace and labels as `source`."""
    span.span_id, span.start_ns, span.end_ns, span.ended = ids.getrandbits(64), start_ns, end_ns, True
    span.trace, span.pipeline, span.context = source.trace, source.pipeline, source.context
    span.under_tool = source.under_tool
