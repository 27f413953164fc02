"""Holds the model calls that a hand-written loop's tool may have made, until that is known.

A call made after the one that asked for the tool, by the same thread or task or by one that it started,
is the tool's or belongs to a later prompt. It was the tool's if that thread or task then sends the result.
"""

from msgspec import Struct

from turntrace.model.messages import Prompt
from turntrace.pipeline.loop_history import tools_checksum
from turntrace.pipeline.waiting_loops import RECORD_BYTES, Loop
from turntrace.records import Generation, Identity
from turntrace.util.clock import now


class Hold(Struct):
    calls: dict[Generation, None] = {}
    tool_checksums: set[int] = set()  # Of the tools that those calls offer.
    asked_ids: set[str | None] = set()
    size_bytes: int = 0
    last_held: float = 0.0


class HeldCalls(dict[Loop, Hold]):
    """In order, from the loop that has held a call longest."""

    def __init__(self) -> None:
        self.size_bytes = 0
        self._hosts: dict[int, Loop] = {}  # By each start time in their `lineage`.

    def open(self, loop: Loop) -> None:
        self._hosts[loop.asker.start_ns] = loop

    def extend_lineage(self, call: Generation) -> None:
        """Count `call` as part of the work that the previous call of its thread or task belongs to."""
        if (host := self._hosts.get(call.previous_call_ns)) is not None:
            host.lineage.add(call.start_ns)
            self._hosts[call.start_ns] = host

    def host_of(self, call: Generation, who: Identity, prompt: Prompt) -> Loop | None:
        """Return the loop whose tool may have made `call`."""
        host = self._hosts.get(call.previous_call_ns)
        if host is None or call.start_ns < host.asker.end_ns or not host.is_for(call, who):
            return None
        if call.parent is not host.run.parent:
            return None  # It is inside a step of the app's, and stays there.
        # With the same tools it is the same agent, at work on this prompt or on another.
        is_same_agent = tools_checksum(prompt) == host.tools_checksum
        return None if is_same_agent or not host.began_like(call) else host

    def goes_on_with_held(self, host: Loop, prompt: Prompt) -> bool:
        """Return whether a held call offered the same tools, as those of an agent inside a tool do."""
        return (
            host in self and prompt.tools is not None and tools_checksum(prompt) in self[host].tool_checksums
        )

    def hold(self, host: Loop, call: Generation, prompt: Prompt) -> None:
        assert call.reply is not None
        self.extend_lineage(call)
        hold = self.setdefault(host, Hold())
        size = RECORD_BYTES + len(call.exchange.request_body or b"") + len(call.reply.raw or b"")
        size += sum(map(len, call.exchange.chunks))
        hold.calls[call], hold.last_held = None, now()
        hold.tool_checksums.add(tools_checksum(prompt))
        hold.asked_ids.update(asked.id for asked in call.reply.tool_calls)
        hold.size_bytes += size
        self.size_bytes += size

    def close(self, host: Loop) -> list[Generation]:
        """Return the calls held for `host`, which then holds no more."""
        for start_ns in host.lineage:
            if self._hosts.get(start_ns) is host:
                del self._hosts[start_ns]
        hold = self.pop(host, None)
        if hold is None:
            return []
        self.size_bytes -= hold.size_bytes
        return list(hold.calls)
