"""A session's tool calls, which may run at once and end in any order."""

from collections import deque

from msgspec import Struct
from msgspec.structs import replace

from turntrace.adapter import carrier_of, end, start
from turntrace.model.fingerprint import Fingerprint
from turntrace.pi.content import Json, text_of, value_of
from turntrace.pi.parent_offer import ParentOffer
from turntrace.pi.replies import nanoseconds, reply_with
from turntrace.pi.state import Cause, SessionState
from turntrace.records import Generation, Span, Tool

MAX_OPEN_TOOLS = 512
# Built-in tools that start no process.
_CHILDLESS = frozenset(("read", "write", "edit", "ls", "grep", "find", "glob"))


class _Before(Struct):
    joined: int  # How many child prompts had joined the trace when the tool began.


def _fingerprint_in(event: Json) -> Fingerprint | None:
    """With content off, the bridge sends this in the place of a tool's arguments or result."""
    given = event.get("fingerprint")
    return (given[0], given[1]) if given else None


class Tools:
    def __init__(self, session: SessionState) -> None:
        self._session = session
        self._ended: deque[str] = deque(maxlen=MAX_OPEN_TOOLS)
        self.open: dict[str, Tool[_Before]] = {}
        self.parent_offer: ParentOffer | None = None
        self.spawner: Span | None = None  # The last `task` tool, whose subagents may start after it.
        self.subagents = 0  # Prompts that have joined from inside the host's own process.

    def start(self, event: Json) -> None:
        session, call_id = self._session, event["toolCallId"]
        if session.run is None or call_id in self.open:
            return
        if len(self.open) >= MAX_OPEN_TOOLS:
            self._give_up(next(iter(self.open)), None)
        tool = Tool(
            name=event.get("toolName") or "tool",
            call_id=call_id,
            input=event.get("args"),
            start_ns=session.now,
            state=_Before(self._joined()),
        )
        self.open[call_id] = start(tool, self.open.get(event.get("parentToolCallId") or "", session.run))
        if tool.name == "task":
            self.spawner = tool
        if "args" not in event:
            tool.input_print = _fingerprint_in(event)
        self.offer_parent()

    def end(self, event: Json) -> None:
        session, call_id = self._session, event["toolCallId"]
        if call_id not in self.open and call_id not in self._ended:
            self.start(event)
        if (tool := self.open.pop(call_id, None)) is None:
            return
        self._ended.append(call_id)
        result = event.get("result") or {}
        tool.end_ns = session.now
        if event.get("durationMs") is not None:
            # The start is announced before approval and before the tools ahead of it have run.
            tool.start_ns = max(tool.start_ns, tool.end_ns - nanoseconds(event["durationMs"]))
        if event.get("isError") and (session.aborted or event.get("aborted")):
            session.mark_aborted(tool)
        elif event.get("isError"):
            tool.fail("tool_error", text_of(result))
        if "fingerprint" in event:
            tool.output_print = _fingerprint_in(event)
        else:
            tool.output = value_of(result) or result.get("details")
        if result.get("usage"):
            self._report_usage(tool, result["usage"])
        end(tool)
        self.offer_parent()

    def abandon(self, cause: Cause | None) -> None:
        for call_id in reversed([*self.open]):
            self._give_up(call_id, cause)
        self._ended.clear()
        if self.parent_offer is not None:
            self.parent_offer.offer(self, None)

    def likely_parent(self) -> Span | None:
        """Return the tool that can have started a child, or the run if several or none can have."""
        inner = {tool.parent for tool in self.open.values()}
        able = [tool for tool in self.open.values() if tool.name not in _CHILDLESS and tool not in inner]
        return able[0] if len(able) == 1 else self._session.run

    def _report_usage(self, tool: Tool[_Before], usage: Json) -> None:
        reply = reply_with(usage)
        if _Before(self._joined()) != tool.state:
            # A traced child has recorded these calls one by one.
            tool.note("turntrace.usage.reported_tokens", usage.get("totalTokens") or 0)
        elif reply.usage is not None or reply.cost is not None:
            self._session.record(Generation(reply=reply, start_ns=tool.start_ns, provider="unknown"), tool)

    def _joined(self) -> int:
        return self.subagents + (self.parent_offer.children() if self.parent_offer else 0)

    def _give_up(self, call_id: str, cause: Cause | None) -> None:
        tool = self.open.pop(call_id)
        if not tool.ended:
            self._session.mark_unfinished(tool, cause)
            end(tool)

    def offer_parent(self) -> None:
        """Tell child processes which span to join."""
        if self.parent_offer is None:
            return
        parent = self.likely_parent()
        # Even under the run, what a child does is a tool's work, and as private as tool I/O.
        carrier = None if parent is None else carrier_of(replace(parent, under_tool=True))
        self.parent_offer.offer(self, carrier)
