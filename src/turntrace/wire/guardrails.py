"""What a Bedrock guardrail did. It "intervenes" both to block and to mask, and only its trace says which."""

import re

from msgspec import Raw, field

from turntrace.model.calls import Reply
from turntrace.wire.decoding import ABSENT, Shape

_TRACE = "amazon-bedrock-trace"
_TRACE_BYTES = _TRACE.encode()
# The trace quotes the model's text, but a quote inside a JSON string is escaped.
_ACTION = re.compile(rb'"action"\s*:\s*"(BLOCKED|ANONYMIZED)"')


class Trace(Shape):
    guardrail: Raw = ABSENT

    def actions(self) -> set[bytes]:
        return set(_ACTION.findall(memoryview(self.guardrail)))


class _Invoked(Shape):
    trace: Trace | None = field(default=None, name=_TRACE)


def note_block(reply: Reply, data: bytes) -> None:
    """Read the trace that InvokeModel adds to any maker's reply or event. A block has no finish reason."""
    if _TRACE_BYTES in data:
        trace = (_Invoked.from_json(data) or _Invoked()).trace
        if trace and b"BLOCKED" in trace.actions():
            reply.refused = reply.complete = True
