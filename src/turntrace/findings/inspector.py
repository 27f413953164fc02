"""The pipeline's stage that puts findings on spans, and lists them on their root."""

from typing import TYPE_CHECKING

from turntrace.accounting.pricing import Pricer
from turntrace.findings.answers import reply_sums_passes, stopped_by
from turntrace.findings.tools import ToolHistory
from turntrace.model import keys
from turntrace.model.calls import CONVERSING
from turntrace.model.findings import MIN_MISSED_TOKENS, QUIET_CAUSES, Code
from turntrace.model.finished import Attributes, FinishedSpan
from turntrace.privacy import tool_names
from turntrace.records import Generation, Run, Span, Tool

if TYPE_CHECKING:
    from turntrace.findings.cache.misses import CacheMisses

_MESSAGES = {
    "loop": "loop: the same calls gave the same results four times",
    "failing_tool": "failing_tool: three failures in a row",
    "truncated": "truncated: the answer hit the token limit",
    "refused": "refused: a filter or refusal stopped the answer",
}


class Inspector:
    def __init__(self, pricer: Pricer) -> None:
        self._pricer = pricer
        self._cache: CacheMisses | None = None  # Loaded by the first long prompt.

    def inspect(self, span: FinishedSpan, record: Span) -> None:
        facts: Attributes = {}
        codes: list[Code] = []
        if isinstance(record, Generation):
            codes = self._of_call(record, span, facts)
        elif isinstance(record, Tool):
            name = span.attributes[keys.TOOL_NAME] if tool_names.is_declared(record) else tool_names.UNKNOWN
            codes = _history_of(record).add(record, str(name), span.attributes)
        elif isinstance(record, Run):
            record.tool_history = None
            if self._cache is not None:
                self._cache.forget(record)

        root = record.trace.root
        trace, is_root = (root or record).trace, record.parent is None and (root is None or bool(root.silent))
        if not (codes or (is_root and trace.findings)):
            return
        warned = [
            code for code in codes if code != "cache_miss" or facts[keys.CACHE_MISS] not in QUIET_CAUSES
        ]
        message = "; ".join(_message(code, facts) for code in warned)
        listed = trace.findings = dict.fromkeys(codes, False) | (trace.findings or {})
        listed.update(dict.fromkeys(warned, True))
        if is_root:
            codes = sorted(listed)
            message = message or ", ".join(code for code in codes if listed[code])
        span.attributes |= facts | {keys.FINDINGS: [*codes]}
        if message:
            span.warn(message)

    def _of_call(self, call: Generation, span: FinishedSpan, added: Attributes) -> list[Code]:
        request, reply = call.request, call.reply
        if request is None or reply is None or request.operation not in CONVERSING:
            return []
        codes: list[Code] = []
        usage = reply.usage
        is_long = usage and usage.whole_input >= MIN_MISSED_TOKENS
        if call.purpose == "compaction":
            if self._cache is not None and call.outcome in (None, "ok"):
                self._cache.note_compaction(call, span)
        elif is_long:
            if self._cache is None:
                from turntrace.findings.cache import misses

                self._cache = misses.CacheMisses(self._pricer)
            if miss := self._cache.inspect(call, span):
                codes.append("cache_miss")
                added |= miss
        is_turn = call.run is not None and call.purpose is None and call.outcome != "error"
        if is_turn and (
            growth := _history_of(call).large_result(None if reply_sums_passes(reply) else usage)
        ):
            codes.append("large_result")
            added |= growth
        if code := stopped_by(request, reply):
            codes.append(code)
        return codes


def _history_of(record: Span) -> ToolHistory:
    owner = record.run or record.trace
    if owner.tool_history is None:
        owner.tool_history = ToolHistory()
    return owner.tool_history


def _message(code: Code, facts: Attributes) -> str:
    if code == "large_result":
        return f"large_result: {facts[keys.ADDED_TOKENS]:,} tokens, most from {facts[keys.ADDED_BY]}"
    if code != "cache_miss":
        return _MESSAGES[code]
    place = f" at {facts[keys.CACHE_MISS_AT]}" if keys.CACHE_MISS_AT in facts else ""
    cost = f", ${facts[keys.CACHE_MISS_COST]:.4f}" if keys.CACHE_MISS_COST in facts else ""
    return f"cache_miss: {facts[keys.CACHE_MISS]}{place}, {facts[keys.CACHE_MISSED_TOKENS]:,} tokens{cost}"
