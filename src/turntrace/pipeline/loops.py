"""Finds the runs of hand-written loops, from nothing but their model calls."""

import sys
import zlib
from collections.abc import Callable

from msgspec import Struct

from turntrace.calls import Reply, Request, RequestedTool
from turntrace.export.clock import now
from turntrace.messages import Message, Prompt, Text, ToolCall, ToolResult
from turntrace.pipeline.identity import identity_of
from turntrace.privacy import snapshot
from turntrace.records import Generation, Run, Span, Tool, ids

WAIT_SECONDS = 600.0
MOST_WAITING = 10_000
# Providers' random ids are at least this long. Shorter ones, such as `call_0`, prove nothing.
_UNIQUE_ID_LENGTH = 20
# How many entries, such as a reminder or an image, a loop may add after its tool results.
_MOST_TRAILING = 2

_Key = tuple[str | None, str | None, str]  # Session, user and a call id.


class _Loop(Struct, eq=False):
    """A run that waits for its tool calls to be answered."""

    run: Run
    asker: Generation
    calls: list[RequestedTool]
    arguments: list[object]
    keys: list[_Key]
    history_length: int
    history_digest: int
    response_id: str | None
    since: float
    answered: bool = False


class Loops:
    def __init__(self, export: Callable[[Span], None]) -> None:
        self._export = export
        self._waiting: dict[_Loop, None] = {}
        self._by_key: dict[_Key, dict[_Loop, None]] = {}

    def __len__(self) -> int:
        return len(self._waiting)

    def take(self, call: Generation) -> None:
        """Export a model call that is outside any run, inside the run that it implies, if any."""
        request, reply = call.request, call.reply
        assert request is not None and reply is not None
        results = _newest_results(request.prompt) if self._waiting and request.prompt else []
        loop = self._continued(call, request, results) if results else None
        # Work on documents offers a tool only to shape its answer, and has no user's prompt.
        if loop is None and (not request.offers_tools or call.purpose == "documents"):
            self._export(call)
            return
        run = _open_run(call, request) if loop is None else loop.run
        if loop is not None and not loop.answered:
            loop.answered = True
            self._export_tools(loop, results, call.start_ns)
        call.parent = call.run = run
        call.trace, call.agent = run.trace, run.name
        run.end_ns, run.outcome = call.end_ns, call.outcome
        run.error_type, run.terminated_by = call.error_type, call.terminated_by
        self._export(call)

        if loop is not None:
            if call.outcome == "error":
                return  # The app may send the same request again.
            self._forget(loop)
        if reply.tool_calls and call.outcome in (None, "ok"):
            self._wait(run, call, request, reply)
            return
        if reply.choices:
            run.output = snapshot.of_output(run, _text_of(reply.choices[0]))
        self._export(run)

    def expire(self, everything: bool) -> None:
        """End the runs that were never answered, as after a call for structured output."""
        if everything and self._waiting and hasattr(sys, "last_value") and not hasattr(sys, "ps1"):
            # The program is dying of an exception, and the newest loop was where it stood.
            run = next(reversed(self._waiting)).run
            if run.outcome in (None, "ok"):
                run.outcome, run.terminated_by = "incomplete", "shutdown"
        oldest_kept = now() - WAIT_SECONDS
        while self._waiting:
            loop = next(iter(self._waiting))
            if not everything and loop.since > oldest_kept and len(self._waiting) <= MOST_WAITING:
                return
            self._forget(loop)
            self._export(loop.run)

    def _continued(self, call: Generation, request: Request, results: list[ToolResult]) -> _Loop | None:
        who = identity_of(call)
        call_id = results[0].id or ""
        by_id = self._by_key.get((who.session_id, who.user_id, call_id), {})
        # Some clients make up ids where the model gave none.
        candidates = by_id | self._by_key.get((who.session_id, who.user_id, ""), {})
        if not candidates:
            return None
        if request.previous_response_id:
            matches = [loop for loop in candidates if loop.response_id == request.previous_response_id]
        else:
            digests = _digests(request.prompt)
            matches = [
                loop
                for loop in candidates
                if loop.history_length < len(digests) - 1
                and digests[loop.history_length] == loop.history_digest
            ]
            # Loops trim their history and move cache marks, but keep the prompt that they work on.
            if not matches and len(call_id) >= _UNIQUE_ID_LENGTH and len(by_id) == 1:
                prompt = _prompt_of(request)
                matches = [loop for loop in by_id if prompt is None or loop.run.state in (None, hash(prompt))]
        return matches[0] if len(matches) == 1 else None

    def _export_tools(self, loop: _Loop, results: list[ToolResult], end_ns: int) -> None:
        by_id = {result.id: result for result in results if result.id}
        distinct = len(by_id) == len(results)
        for index, asked in enumerate(loop.calls):
            in_order = results[index] if index < len(results) else None
            result = by_id.get(asked.id) if asked.id and distinct else in_order
            if result is None or index not in loop.asker.state:
                continue
            tool = Tool(name=asked.name, call_id=asked.id, run=loop.run, parent=loop.asker)
            _infer(tool, loop.asker, loop.asker.end_ns, end_ns)
            if result.is_error:
                tool.fail("tool_error")
            if tool.pipeline.settings.captured:
                tool.input = loop.arguments[index] if index < len(loop.arguments) else None
                tool.input, tool.output = snapshot.of_input(tool), snapshot.of_output(tool, result.result)
            self._export(tool)

    def _wait(self, run: Run, call: Generation, request: Request, reply: Reply) -> None:
        who, digests = identity_of(call), _digests(request.prompt)
        if run.state is None and (prompt := _prompt_of(request)) is not None:
            run.state = hash(prompt)
        parts = reply.choices[0].parts if reply.choices else []
        loop = _Loop(
            run=run,
            asker=call,
            calls=reply.tool_calls,
            arguments=[
                part.arguments for part in parts if isinstance(part, ToolCall) and not part.server_side
            ],
            keys=list({(who.session_id, who.user_id, asked.id or "") for asked in reply.tool_calls}),
            history_length=len(digests) - 1,
            history_digest=digests[-1],
            response_id=reply.id,
            since=now(),
        )
        # The calls that have no span yet. An adapter that sees one being made takes it from here.
        call.state = dict(enumerate(reply.tool_calls))
        self._waiting[loop] = None
        for key in loop.keys:
            self._by_key.setdefault(key, {})[loop] = None
        self.expire(everything=False)

    def _forget(self, loop: _Loop) -> None:
        del self._waiting[loop]
        loop.asker.state = None
        for key in loop.keys:
            del self._by_key[key][loop]
            if not self._by_key[key]:
                del self._by_key[key]


def _open_run(call: Generation, request: Request) -> Run:
    run = Run(name=call.pipeline.settings.agent_name or call.pipeline.settings.service_name)
    _infer(run, call, call.start_ns, call.end_ns)
    if run.pipeline.settings.captured:
        run.input = _prompt_of(request)
        run.input = run.input and snapshot.of_input(run)
    run.pipeline.begin_live(run)
    return run


def _infer(span: Span, source: Generation, start_ns: int, end_ns: int) -> None:
    span.span_id, span.start_ns, span.end_ns, span.ended = ids.getrandbits(64), start_ns, end_ns, True
    span.trace, span.pipeline, span.context = source.trace, source.pipeline, source.context
    span.under_tool = source.under_tool
    span.note("turntrace.inferred", True)


def _newest_results(prompt: Prompt) -> list[ToolResult]:
    """The tool results that follow the model's last message."""
    results: list[ToolResult] = []
    for depth, entry in enumerate(reversed(prompt.history)):
        messages = prompt.read_entry(entry)
        found = [p for m in messages for p in m.parts if isinstance(p, ToolResult) and not p.server_side]
        if not found and (depth >= _MOST_TRAILING or any(m.role == "assistant" for m in messages)):
            break
        results += reversed(found)
    return results[::-1]


def _prompt_of(request: Request) -> str | None:
    """The newest text that the user wrote."""
    prompt = request.prompt or Prompt()
    for entry in reversed(prompt.history):
        for message in reversed(prompt.read_entry(entry)):
            is_prompt = message.role == "user" and not any(isinstance(p, ToolResult) for p in message.parts)
            if is_prompt and (text := _text_of(message)):
                return text
    return None


def _text_of(message: Message) -> str:
    return "\n".join(part.text for part in message.parts if isinstance(part, Text))


def _digests(prompt: Prompt | None) -> list[int]:
    """A checksum of the system prompt and the first n entries, for each n."""
    prompt = prompt or Prompt()
    digests = [zlib.crc32(prompt.system or b"")]
    for entry in prompt.history:
        digests.append(zlib.crc32(entry, digests[-1]))
    return digests
