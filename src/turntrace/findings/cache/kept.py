"""The latest requests of live conversations, kept in case the next one misses the cache."""

from collections import OrderedDict
from collections.abc import Hashable
from itertools import takewhile

from msgspec import Struct

from turntrace.findings.cache.rules import Rules
from turntrace.model.calls import Reply, Request, Usage
from turntrace.model.exchange import raw_headers
from turntrace.model.messages import Prompt, is_system
from turntrace.records import Generation

MAX_KEPT_BYTES = 24 << 20
MAX_CALLS_PER_KEY = 8  # A run or a session may hold several conversations at once.
_OVERHEAD_BYTES = 1500  # About what the objects take, for each key that a call is kept under.
_SAMPLE_BYTES = 200
MIN_UNIQUE_ID_CHARS = 16
_ACCOUNT_HEADERS = frozenset(
    (b"authorization", b"x-api-key", b"api-key", b"x-goog-api-key", b"openai-organization", b"openai-project")
)


class Call(Struct, kw_only=True, eq=False):
    """What is kept of a model call."""

    ids: tuple[int, int]  # Its trace's and span's.
    caller: tuple[str | None, str | None, str | None]  # Its agent, graph node and purpose.
    account: int  # A hash of its endpoint, credential and tenant.
    api: str
    model: str
    rules: Rules
    body: bytes | None  # None where the request was not seen.
    likeness: int  # Equal for most calls of one conversation, and seldom for others.
    usage: Usage
    total: int  # Input tokens.
    uses_cache: bool
    states_cache: bool
    response_id: str | None
    tool_call_id: bytes | None
    start_ns: int
    cached_ns: int  # When another call could first read what it cached.
    lifetime_seconds: int
    repeats: int = 0  # How many calls in a row before it sent its prefix, uncached.
    compacted: bool = False  # A compaction has followed it.
    holders: int = 0


class KeptCalls:
    """Lists of calls, oldest first. Past the limit, the lists that were used longest ago are let go."""

    def __init__(self) -> None:
        self._calls: OrderedDict[Hashable, list[Call]] = OrderedDict()
        self.size_bytes = 0

    def get(self, key: Hashable) -> list[Call]:
        return self._calls.get(key, [])

    def add(self, key: Hashable, call: Call, replacing: Call | None) -> None:
        calls = self._calls.setdefault(key, [])
        self._calls.move_to_end(key)
        if replacing is not None and replacing in calls:
            calls.remove(replacing)
            self._release(replacing)
        elif len(calls) >= MAX_CALLS_PER_KEY:
            self._release(calls.pop(0))
        calls.append(call)
        self.size_bytes += _OVERHEAD_BYTES + (0 if call.holders else len(call.body or b""))
        call.holders += 1
        while self.size_bytes > MAX_KEPT_BYTES:
            self.drop(next(iter(self._calls)))

    def drop(self, key: Hashable) -> None:
        for call in self._calls.pop(key, ()):
            self._release(call)

    def _release(self, call: Call) -> None:
        call.holders -= 1
        self.size_bytes -= _OVERHEAD_BYTES + (0 if call.holders else len(call.body or b""))


def account_of(generation: Generation) -> int:
    """Return a hash of the call's endpoint and credential, within which a provider shares its cache."""
    exchange = generation.exchange
    credentials = {
        # AWS signs each request anew, after the key's id.
        value.partition(b"/")[0] if value.startswith(b"AWS4-") else value
        for headers in exchange.request_headers
        for _, name, value in raw_headers(headers)
        if name in _ACCOUNT_HEADERS
    }
    return hash((exchange.host, exchange.port, generation.api, generation.provider, frozenset(credentials)))


def likeness_of(request: Request) -> int:
    """Hash the sizes and ends of a request's opening parts. This reads almost none of it."""
    prompt = request.prompt or Prompt()
    parts = (prompt.tools, prompt.system, *(() if request.previous_response_id else prompt.history[:2]))
    samples = [(len(part), memoryview(part)[-_SAMPLE_BYTES:].tobytes()) for part in parts if part]
    return hash((request.model, *samples))


def head_bytes(request: Request) -> int:
    """Return the size of a request's tools and system prompt."""
    prompt = request.prompt or Prompt()
    return sum(map(len, (prompt.tools or b"", prompt.system or b"", *takewhile(is_system, prompt.history))))


def tool_call_id(reply: Reply) -> bytes | None:
    """Return an id that only this conversation's later requests can hold. Some servers only count."""
    first = (reply.tool_calls and reply.tool_calls[0].id) or ""
    return first.encode(errors="replace") if MIN_UNIQUE_ID_CHARS <= len(first) <= _SAMPLE_BYTES else None
