"""Finds the runs of hand-written loops, from nothing but their model calls."""

import sys
from collections.abc import Iterator
from functools import partial
from typing import Any

from turntrace.destinations.clock import now
from turntrace.model import keys
from turntrace.model.calls import Reply, RequestedTool
from turntrace.model.messages import Prompt, ToolCall, ToolResult
from turntrace.model.origin import AS_LABELLED
from turntrace.pipeline.identity import identity_of
from turntrace.pipeline.loop_history import checksums_of, newest_results, newest_user_text, text_of
from turntrace.pipeline.waiting_loops import Loop, WaitingLoops
from turntrace.privacy import snapshot
from turntrace.records import Generation, Run, Span, Tool, ids
from turntrace.util.diagnostics import warn_once

MAX_WAIT_SECONDS = 600.0
MAX_WAITING_BYTES = 16 << 20
_RECORD_BYTES = 4000  # About what a waiting loop's records take, without their text.


class Loops:
    """Each method yields the records that are ready for export."""

    def __init__(self, unread_tools: dict[str, Tool]) -> None:
        self._unread_tools = unread_tools
        self.waiting = WaitingLoops()

    def take(self, call: Generation) -> Iterator[Span]:
        """Put a model call that is outside any run into the run that it implies, if any."""
        request, reply = call.request, call.reply
        assert request is not None and reply is not None
        prompt, who = request.prompt or Prompt(), identity_of(call)
        results = newest_results(prompt) if self.waiting else []
        history = checksums_of(prompt) if results else None
        loop = self.waiting.continued_by(call, who, results[0].id or "", history) if history else None
        # A call with a purpose of its own offers a tool only to shape its answer, and has no user's prompt.
        if loop is None and (not request.offers_tools or call.purpose not in (None, "tool")):
            yield call
            return
        if loop is not None:
            run, inferred = loop.run, loop.inferred
            if inferred and not loop.answered:
                loop.answered = True
                yield from _tools_of(loop, results, call.start_ns)
        elif (owner := _owner_of(call, reply, self._unread_tools)) is not None:
            run, inferred = owner, False
        else:
            run, inferred = _open_run(call, prompt), True
        call.parent = call.run = run
        call.trace, call.agent = run.trace, run.active_agent or run.name
        call.under_tool |= run.under_tool
        if inferred:
            run.end_ns, run.outcome = call.end_ns, call.outcome
            run.error_type, run.terminated_by = call.error_type, call.terminated_by
        yield call

        if loop is not None:
            if call.outcome == "error":
                return  # The app may send the same request again.
            self.waiting.remove(loop)
        if reply.tool_calls and call.outcome in (None, "ok"):
            history = history or checksums_of(prompt)
            self._wait(
                Loop(
                    run=run,
                    inferred=inferred,
                    asker=call,
                    who=who,
                    calls=reply.tool_calls,
                    arguments=_arguments_in(reply, call) if inferred else [],
                    prompt_hash=(loop.prompt_hash if loop else None) or _prompt_hash(prompt),
                    system_checksum=history.system,
                    history_length=len(history.conversation) - 1,
                    history_checksum=history.conversation[-1],
                    response_id=reply.id,
                    since=now(),
                )
            )
            yield from self.expire(everything=False)
        elif inferred:
            if reply.choices:
                run.output = snapshot.of_output(run, text_of(reply.choices[0]))
            yield run

    def hand_over(self, tool: Tool) -> Iterator[Span]:
        """End the inferred run that waits for `tool`, if any. The rest of it goes to the tool's own run."""
        if not self.waiting or tool.run is None or not _lacks_asker(tool):
            return
        for loop in reversed(self.waiting):
            if loop.asker.end_ns < tool.run.start_ns:
                return
            if loop.inferred and any(_claims(tool, loop.asker, asked) for asked in loop.calls):
                _warn_of_two_claims()
                yield loop.run
                loop.run, loop.inferred, loop.asker.unseen_calls = tool.run, False, None
                return

    def expire(self, everything: bool) -> Iterator[Span]:
        """End the runs that were never answered, as after a call for structured output."""
        if everything and self.waiting and hasattr(sys, "last_value") and not hasattr(sys, "ps1"):
            # The program is dying of an exception, and the newest loop was where it stood.
            newest = next(reversed(self.waiting))
            if newest.inferred and newest.run.outcome in (None, "ok"):
                newest.run.outcome, newest.run.terminated_by = "incomplete", "shutdown"
        oldest_kept = now() - MAX_WAIT_SECONDS
        while self.waiting:
            loop = next(iter(self.waiting))
            if not everything and loop.since > oldest_kept and self.waiting.size_bytes <= MAX_WAITING_BYTES:
                return
            self.waiting.remove(loop)
            if loop.inferred:
                yield loop.run

    def _wait(self, loop: Loop) -> None:
        if loop.inferred:
            loop.asker.unseen_calls = dict(enumerate(loop.calls))
        held = [loop.arguments, loop.run.input, loop.response_id]
        loop.size_bytes = _RECORD_BYTES + _size_of([held, [[asked.name, asked.id] for asked in loop.calls]])
        self.waiting.add(loop)


def _tools_of(loop: Loop, results: list[ToolResult], end_ns: int) -> Iterator[Tool]:
    """Infer a span for each tool call that `results` answer, unless an adapter has seen it."""
    by_id = {result.id: result for result in results if result.id}
    distinct = len(by_id) == len(results)
    for index, asked in enumerate(loop.calls):
        in_order = results[index] if index < len(results) else None
        result = by_id.get(asked.id) if asked.id and distinct else in_order
        if result is None or index not in (loop.asker.unseen_calls or ()):
            continue
        tool = Tool(name=asked.name, call_id=asked.id, run=loop.run, parent=loop.asker, declared=False)
        _infer(tool, loop.asker, loop.asker.end_ns, end_ns)
        if result.is_error:
            tool.fail("tool_error")
        if tool.settings.captured:
            tool.input = loop.arguments[index] if index < len(loop.arguments) else None
            tool.output = snapshot.of_output(tool, result.result)
        yield tool


def _owner_of(call: Generation, reply: Reply, unread_tools: dict[str, Tool]) -> Run | None:
    """Return the adapter's run that has already begun a tool that `call` asked for."""
    for asked in reply.tool_calls:
        tool = unread_tools.get(asked.id or "")
        if tool is not None and _lacks_asker(tool) and _claims(tool, call, asked):
            _warn_of_two_claims()
            return tool.run
    return None


def _lacks_asker(tool: Tool) -> bool:
    """Return whether no model call of the tool's own run can have asked for it."""
    run = tool.run
    if run is None or not tool.call_id or run.asker_of(tool) is not None:
        return False
    return not any(call.start_ns < tool.start_ns for call in list(run.unread))


def _claims(tool: Tool, call: Generation, asked: RequestedTool) -> bool:
    assert tool.run is not None
    same = (asked.id, asked.name) == (tool.call_id, tool.name)
    return same and tool.run.start_ns <= call.start_ns <= tool.start_ns


def _warn_of_two_claims() -> None:
    warn_once(
        "an agent SDK made a model call outside its run, as a release that turntrace does not know may do; "
        "each call and tool is counted once, but a prompt may have two traces"
    )


def _open_run(call: Generation, prompt: Prompt) -> Run:
    run = Run(origin=AS_LABELLED, name=call.settings.agent_name or call.settings.service_name)
    _infer(run, call, call.start_ns, call.end_ns)
    if run.settings.captured:
        run.input = newest_user_text(prompt)
        run.input = run.input and snapshot.of_input(run)
    run.pipeline.begin_live(run)
    return run


def _infer(span: Span, source: Generation, start_ns: int, end_ns: int) -> None:
    span.span_id, span.start_ns, span.end_ns, span.ended = ids.getrandbits(64), start_ns, end_ns, True
    span.trace, span.pipeline, span.context = source.trace, source.pipeline, source.context
    span.under_tool = source.under_tool
    span.note(keys.INFERRED, True)


def _arguments_in(reply: Reply, call: Generation) -> list[Any]:
    """Return only as much of each tool call's arguments as its span may show."""
    parts = reply.choices[0].parts if reply.choices else []
    calls = (part for part in parts if isinstance(part, ToolCall) and not part.server_side)
    tool = partial(Tool, pipeline=call.pipeline, context=call.context)
    return [snapshot.of_input(tool(name=each.name, input=each.arguments)) for each in calls]


def _prompt_hash(prompt: Prompt) -> int | None:
    text = newest_user_text(prompt)
    return None if text is None else hash(text)


def _size_of(value: Any) -> int:
    """Return about how many bytes a JSON value takes in memory."""
    inner = [*value, *value.values()] if type(value) is dict else value if type(value) is list else ()
    return sys.getsizeof(value) + sum(map(_size_of, inner))
