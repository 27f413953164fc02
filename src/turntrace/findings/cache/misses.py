"""Finds the earlier call that a model call should have read from the cache, and prices what it missed."""

from collections.abc import Hashable
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from turntrace.accounting.pricing import Pricer
from turntrace.findings.answers import reply_sums_passes
from turntrace.findings.cache import verdicts
from turntrace.findings.cache.comparison import Comparison, Difference
from turntrace.findings.cache.kept import Call, KeptCalls, agent_of, head_bytes
from turntrace.findings.cache.prefix import FORMATS, read_prefix
from turntrace.findings.cache.rules import STATED_CAUSES
from turntrace.findings.cache.verdicts import CALLS_IN_A_ROW, Miss, readable_tokens, shortfall
from turntrace.model import keys
from turntrace.model.calls import Reply, Request, Usage
from turntrace.model.finished import Attributes, FinishedSpan
from turntrace.records import Generation, Run
from turntrace.util.bounded import BoundedDict

MAX_AGENTS = 1000
MAX_COMPARISONS = 4  # For one call.
_ESTIMATE_MARGIN = 1.05  # On a count of tokens that is estimated from bytes.


class _Streak(Struct):
    """Conversations in a row that opened with the same miss."""

    where: tuple[str, str | None]
    cached_ns: int  # When the first of them could be read.
    heads: list[int]  # Hashes of the latest ones' tools and system prompt.


class CacheMisses:
    """Requests are parsed only when usage falls short. Until then they are kept as they were sent."""

    def __init__(self, pricer: Pricer) -> None:
        self._pricer = pricer
        self.kept = KeptCalls()
        self._seen_to_cache: BoundedDict[Hashable, bool] = BoundedDict(MAX_AGENTS)
        self._streaks: BoundedDict[Hashable, _Streak] = BoundedDict(MAX_AGENTS)

    def inspect(self, generation: Generation, span: FinishedSpan) -> Attributes | None:
        """Keep the call, and return the attributes of its miss, if it had one."""
        request, reply = generation.request, generation.reply
        assert request is not None and reply is not None
        if (call := _call_of(generation, reply, span)) is None:
            return None
        has_cache = (call.account, call.model) in self._seen_to_cache
        if call.uses_cache and not has_cache:
            has_cache = self._seen_to_cache[call.account, call.model] = True

        lists = _lists_of(generation, span)
        # Newest first, and the run's before the session's. The value: is it in this run or session?
        candidates: dict[Call, bool] = {}
        for key, is_vouched in lists.items():
            for each in reversed(self.kept.get(key)):
                was_ready = each.cached_ns <= call.start_ns  # Parallel calls cannot read each other's.
                if was_ready and each.caller == call.caller and each.account == call.account:
                    candidates.setdefault(each, is_vouched)
        earlier, miss = _judge_within(call, request, candidates, has_cache)
        for key in lists:
            self.kept.add(key, call, replacing=earlier)
        if earlier is None and call.body and (has_cache or call.rules.known):
            miss = self._judge_between(call, request, has_cache)

        if cause := STATED_CAUSES.get(reply.cache_miss_reason):
            miss = _as_stated(Difference(cause), miss, call, reply)
        if miss is None:
            return None
        # Only then is it surely one user's conversation, whose two requests may be shown side by side.
        named = earlier if earlier and candidates[earlier] else None
        return self._describe(miss, generation, call, named, span)

    def note_compaction(self, generation: Generation, span: FinishedSpan) -> None:
        agent = agent_of(generation)
        for key, is_vouched in _lists_of(generation, span).items():
            for call in self.kept.get(key):
                call.compacted |= is_vouched and call.caller[0] == agent

    def forget(self, run: Run) -> None:
        self.kept.drop(run.span_id)

    def _judge_between(self, call: Call, request: Request, has_cache: bool) -> Miss | None:
        """Compare the openings of an agent's conversations, whose tools and system prompt should agree."""
        head_tokens = call.total * head_bytes(request) // len(call.body or b" ")
        falls_short = shortfall(call, min(call.total, int(head_tokens * _ESTIMATE_MARGIN)))
        if not (falls_short or _is_opening(request)):
            return None
        key = (call.caller, call.account, call.model)
        earlier, streak = next(iter(self.kept.get(key)), None), self._streaks.pop(key, None)
        self.kept.add(key, call, replacing=earlier)
        if not (earlier and falls_short and shortfall(call, readable_tokens(earlier, call))):
            return None
        comparison = Comparison(read_prefix(earlier.api, earlier.body), read_prefix(call.api, call.body))
        if (miss := verdicts.between_conversations(earlier, call, comparison, has_cache)) is None:
            return None
        where = (miss.why.cause, miss.why.at)
        if streak is None or streak.where != where:
            streak = _Streak(where, earlier.cached_ns, [comparison.old.head_hash])
        head = comparison.new.head_hash
        if head in streak.heads and miss.why.cause != "not_enabled":
            return None  # Variants that come back, as in an A/B test, each have a cache of their own.
        streak.heads = [*streak.heads[-CALLS_IN_A_ROW:], head]
        self._streaks[key] = streak
        return miss if len(streak.heads) >= CALLS_IN_A_ROW and streak.cached_ns <= call.start_ns else None

    def _describe(
        self, miss: Miss, generation: Generation, call: Call, earlier: Call | None, span: FinishedSpan
    ) -> Attributes:
        facts = {
            keys.CACHE_MISS: miss.why.cause,
            keys.CACHE_MISS_AT: miss.why.at,
            keys.CACHE_MISS_CHANGE: miss.why.change,
            keys.CACHE_MISSED_TOKENS: miss.tokens,
            keys.CACHE_EARLIER_CALL: "{:032x}-{:016x}".format(*earlier.ids) if earlier else None,
        }
        attributes: Attributes = {key: value for key, value in facts.items() if value is not None}
        paid = self._pricer.price(generation, call.usage)
        hit = self._pricer.price(generation, _as_hit(call.usage, miss.tokens))
        billed = span.attributes.get(keys.COST)
        # Where a gateway's own bill is lower than the list price allows, the loss is not known.
        if paid and hit and isinstance(billed, float) and 0 <= paid.total - hit.total <= billed:
            attributes[keys.CACHE_MISS_COST] = paid.total - hit.total
        return attributes


def _judge_within(
    call: Call, request: Request, candidates: dict[Call, bool], has_cache: bool
) -> tuple[Call | None, Miss | None]:
    """Return the call that this one goes on from, and what it missed of it."""
    calls = [*candidates]
    if request.previous_response_id:
        calls = [each for each in calls if each.response_id == request.previous_response_id]
    elif call.body is None:
        calls = [each for each in calls[:1] if candidates[each]]
    alike = None
    for each in calls:
        if each.likeness == call.likeness:
            if not shortfall(call, readable_tokens(each, call)):
                return each, None  # A healthy call ends here.
            alike = each
            break
    short_of = [each for each in calls if shortfall(call, readable_tokens(each, call))]
    may_cache = has_cache or call.rules.known or any(each.uses_cache for each in calls)
    if not (short_of and may_cache):
        return alike, None
    if call.body is None:
        return calls[0], verdicts.from_usage(calls[0], call, has_cache)
    if _is_opening(request):  # It may still be a repeat, or a summary.
        calls = [each for each in calls[:1] if candidates[each]]
    prefix = None
    for earlier in (each for each in calls[:MAX_COMPARISONS] if each.body):
        prefix = prefix or read_prefix(call.api, call.body)
        comparison = Comparison(read_prefix(earlier.api, earlier.body), prefix)
        if verdicts.continues(earlier, call, comparison, candidates[earlier]):
            if earlier not in short_of:
                return earlier, None
            return earlier, verdicts.within_conversation(earlier, call, comparison, has_cache)
    return None, None


def _call_of(generation: Generation, reply: Reply, span: FinishedSpan) -> Call | None:
    usage, exchange = reply.usage, generation.exchange
    body = exchange.request_body if exchange.path else None
    # Only an agent's own events vouch that a call which we did not see goes on from the one before.
    is_comparable = generation.api in FORMATS if body else generation.purpose is None and generation.run
    is_voice = not body and exchange.scheme in ("ws", "wss")  # The provider keeps and trims its history.
    if not is_comparable or generation.fallback or is_voice:
        return None
    if usage is None or "input" in usage.unstated or reply_sums_passes(reply):
        return None
    return Call(generation, span, body)


def _lists_of(generation: Generation, span: FinishedSpan) -> dict[Hashable, bool]:
    """Return the keys that a call is kept under, and whether each stands for one run or session."""
    labels: dict[str, Any] = span.attributes
    lists: dict[Hashable, bool] = {generation.run.span_id: True} if generation.run else {}
    lists[labels.get(keys.SESSION_ID), labels.get(keys.USER_ID), labels.get(keys.TENANT)] = (
        keys.SESSION_ID in labels
    )
    return lists


def _is_opening(request: Request) -> bool:
    """Return whether the request is too short to hold an answer and what followed it."""
    return not request.previous_response_id and len(request.prompt.history if request.prompt else ()) < 3


def _as_stated(stated: Difference, miss: Miss | None, call: Call, reply: Reply) -> Miss | None:
    if miss is None:
        tokens = min(reply.cache_missed_tokens or 0, call.total - call.usage.cache_read)
        return Miss(stated, tokens) if shortfall(call, call.usage.cache_read + tokens) else None
    # OpenAI counts a system message as input.
    is_finer = reply.cache_miss_reason == "input_changed" and miss.why.cause == "system_changed"
    return miss if miss.why.cause == stated.cause or is_finer else Miss(stated, miss.tokens)


def _as_hit(usage: Usage, missed: int) -> Usage:
    """Return the usage had `missed` tokens been read. They were written again, or else sent plain."""
    rewritten = min(missed, usage.cache_write)
    return replace(
        usage,
        input=usage.input - (missed - rewritten),
        cache_read=usage.cache_read + missed,
        cache_write=usage.cache_write - rewritten,
        cache_write_1h=max(0, usage.cache_write_1h - rewritten),  # Long-lived entries come first.
    )
