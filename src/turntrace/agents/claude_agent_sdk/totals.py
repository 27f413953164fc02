"""Makes the model calls of a trace add up to the totals that the CLI reports."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from difflib import get_close_matches
from typing import Any

from turntrace.agents.claude_agent_sdk.agent import TOKEN_FIELDS, Agent, Frame, ModelCall, Tokens, tokens_of
from turntrace.model import keys
from turntrace.model.calls import Iteration, Usage, possible_count

_BUCKETS = {
    "input": "inputTokens",
    "cache_read": "cacheReadInputTokens",
    "cache_write": "cacheCreationInputTokens",
    "output": "outputTokens",
}
_PARTS = {"cache_write_1h": "cacheCreationEphemeral1hInputTokens", "reasoning": "thinkingTokens"}
_NAMES = _BUCKETS | _PARTS | {"web_searches": "webSearchRequests"}


class Meter:
    """What the CLI has reported since the last reading, by model."""

    def __init__(self, resumes: bool) -> None:
        self._unread: defaultdict[str, Tokens] = defaultdict(Counter)
        # A resumed session's running totals begin with earlier processes' use.
        self._running: dict[str, Tokens] | None = None if resumes else {}

    def note(self, result: Frame) -> None:
        before, self._running = self._running, _by_model(result.get("modelUsage"))
        if "model_usage_since_last_result" in result:
            added = _by_model(result["model_usage_since_last_result"])
        elif before is None:
            return
        elif all(tokens <= self._running.get(model, Counter()) for model, tokens in before.items()):
            added = {model: tokens - before.get(model, Counter()) for model, tokens in self._running.items()}
        else:
            added = self._running  # The conversation was cleared.
        for model, tokens in added.items():
            self._unread[model] += tokens

    def read(self) -> dict[str, Tokens]:
        unread, self._unread = self._unread, defaultdict(Counter)
        return {model: tokens for model, tokens in unread.items() if tokens}


def reconcile(agents: Sequence[Agent], owner: Agent, reported: dict[str, Tokens]) -> None:
    """Give tokens that no call accounts for to the one call that can have used them, or to a new call."""
    if not reported:
        return
    rest = {model: tokens.copy() for model, tokens in reported.items()}
    uncounted = defaultdict[str, list[ModelCall]](list)

    def name_in_totals(served_by: str) -> str:
        """Totals go by the name that was asked for, and a reply by the name that served it."""
        return served_by if served_by in rest else get_close_matches(served_by, list(rest), 1, 0)[0]

    for agent in agents:
        for model, tokens in agent.forgotten.items():
            rest[name_in_totals(model)].subtract(tokens)
        for call in agent.calls:
            if not call.reply.complete and not call.span.ended and call.span.end_ns:
                uncounted[name_in_totals(call.model)].append(call)
            else:  # The totals hold a stopped call's placeholder too.
                rest[name_in_totals(call.model)].subtract(tokens_of(call.usage))
    if any(possible_count(tokens[bucket]) is None for tokens in rest.values() for bucket in _BUCKETS):
        return  # The calls do not match the totals, so a remainder would be made up.
    for model, tokens in rest.items():
        if any(tokens[bucket] for bucket in _BUCKETS):
            _place(+tokens, model, uncounted[model], owner)


def _place(rest: Tokens, model: str, calls: list[ModelCall], owner: Agent) -> None:
    inputs = [tokens_of(call.usage) - Counter(output=call.usage.output) for call in calls if call.usage]
    unexplained = rest - sum(inputs, Counter())
    is_explained = not (unexplained["input"] or unexplained["cache_read"] or unexplained["cache_write"])
    if len(calls) == 1 and (is_explained or calls[0].span.purpose == "compaction"):
        (call,) = calls
    else:
        call = owner.open_call(owner.run.end_ns, "tool", model.partition("[")[0])
        call.span.end_ns = owner.run.end_ns
        call.span.note(keys.INFERRED, True)
        # Summed, short requests would fall in a long-context price tier.
        passes = [*inputs, unexplained] if inputs and sum(inputs, Counter()) <= rest else []
        call.reply.iterations = [Iteration(usage=_usage(each)) for each in passes]
    call.reply.usage = _usage(rest)
    call.span.note("turntrace.usage.from_totals", True)


def _by_model(usage: Frame | None) -> dict[str, Tokens]:
    return {
        model: Counter({ours: counts.get(theirs) or 0 for ours, theirs in _NAMES.items()})
        for model, counts in (usage or {}).items()
    }


def _usage(tokens: Tokens) -> Usage:
    searches = {"web_searches": tokens["web_searches"]} if tokens["web_searches"] else None
    counts: dict[str, Any] = {name: tokens[name] for name in TOKEN_FIELDS}
    return Usage(**counts, server_tools=searches)
