"""The index beside each file of spans: one row to a span, so that listing and adding up need no protobuf."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Literal

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from turntrace.model import keys
from turntrace.model.findings import Finding, findings_on
from turntrace.model.finished import FinishedSpan

Kind = Literal["run", "call", "tool", "step"]

_KINDS: dict[str | None, Kind] = {"agent": "run", "generation": "call", "embedding": "call", "tool": "tool"}
_SUBJECTS = {
    "run": (keys.AGENT_NAME,),
    "call": (keys.RESPONSE_MODEL, keys.REQUEST_MODEL),
    "tool": (keys.TOOL_NAME,),
    "step": (),
}
_MODEL_PATH = re.compile(r"^(projects/.*/)?models/")
_ROOT_SUBJECTS = (keys.TRACE_NAME, keys.WORKFLOW_NAME)


class Row(Struct, array_like=True, gc=False):
    """One span's figures. None is a figure that is unknown.

    Give a new field no default: stored rows that lack it then fail to decode, and are rebuilt.
    """

    trace: int  # A position in its batch's `traces`.
    span_id: int
    parent_id: int
    is_root: bool  # Of the whole trace, so not a child process's first span.
    kind: Kind
    subject: str | None  # The agent, model or tool, or the name of a unit's trace.
    agent: str | None
    session: str | None
    start_ns: int
    end_ns: int
    outcome: str
    first_token: float | None
    input: int | None  # With the cached tokens.
    output: int | None  # With the reasoning tokens.
    cache_read: int
    cache_write: int
    reasoning: int
    cost: float | None
    cache_saving: float
    stopped_early: bool  # Its usage and cost are only those up to where its stream stopped.
    has_unpriced_fees: bool
    user: str | None
    tenant: str | None
    release: str | None
    findings: tuple[str, ...]  # Codes. A root has all of its trace's.
    own_findings: tuple[Finding, ...]  # Those that arose on this span, without their ids.
    large_result_cost: float | None  # What this call paid for the tool results behind that finding.
    loop_length: int  # Of the loop that a tool call completes or goes on with.
    error_type: str | None
    metadata: dict[str, str]
    tool_set: int | None  # A position in its batch's `tool_sets`.
    request_bytes: int  # This and the next are known only of a call that offers tools.
    requested_tools: tuple[str, ...]

    @property
    def id(self) -> str:
        return f"{self.span_id:016x}"

    @property
    def seconds(self) -> float:
        return (self.end_ns - self.start_ns) / 1e9


class Filter(Struct, frozen=True, kw_only=True):
    """Chooses spans by their rows. A trace matches if one of its spans does."""

    since_ns: int = 0
    session: str | None = None
    user: str | None = None
    tenant: str | None = None
    release: str | None = None
    errors_only: bool = False
    findings_only: bool = False

    def matches(self, row: Row) -> bool:
        return (
            row.start_ns >= self.since_ns
            and (self.session is None or row.session == self.session)
            and (self.user is None or row.user == self.user)
            and (self.tenant is None or row.tenant == self.tenant)
            and (self.release is None or row.release == self.release)
            and (not self.errors_only or row.outcome == "error")
            and (not self.findings_only or bool(row.findings))
        )


class Batch(Struct, array_like=True, gc=False):
    """Where one OTLP batch lies in its file, and what it holds."""

    offset: int
    length: int
    traces: list[str]
    rows: Raw  # Left undecoded, since most searches need only `traces`.
    tool_sets: list[str] = []  # Each distinct value of `keys.OFFERED_TOOLS`, which most calls repeat.


read_rows = msgspec.json.Decoder(list[Row]).decode


def row_of(span: FinishedSpan, trace: int = 0, tool_set: int | None = None) -> Row:
    get = span.attributes.get
    kind = _KINDS.get(_text(get(keys.OBSERVATION_TYPE)), "step")
    names = _ROOT_SUBJECTS if get(keys.OPERATION) == "invoke_workflow" else _SUBJECTS[kind]
    subject = next(filter(None, map(get, names)), None if kind == "call" else span.name)
    if kind == "call" and isinstance(subject, str):  # Gemini gives one model as a name and as a path.
        subject = _MODEL_PATH.sub("", subject)
    row = Row(
        trace,
        span.span_id,
        span.parent_id,
        not span.parent_id or True in (get(keys.IS_APP_ROOT), get(keys.IS_OBSERVED_ROOT)),
        kind,
        _text(subject),
        _text(get(keys.AGENT_NAME)),
        _text(get(keys.SESSION_ID)),
        span.start_ns,
        max(span.start_ns, span.end_ns),
        _text(get(keys.OUTCOME)) or ("error" if span.failed else "ok"),
        _amount(get(keys.TIME_TO_FIRST_TOKEN)),
        _count(get(keys.INPUT_TOKENS)),
        _count(get(keys.OUTPUT_TOKENS)),
        _count(get(keys.CACHE_READ_TOKENS)) or 0,
        _count(get(keys.CACHE_WRITE_TOKENS)) or 0,
        _count(get(keys.REASONING_TOKENS)) or 0,
        _amount(get(keys.COST)),
        _amount(get(keys.CACHE_SAVING)) or 0.0,
        bool(get(keys.USAGE_PARTIAL)),
        bool(get(keys.COST_EXCLUDES)),
        _text(get(keys.USER_ID)),
        _text(get(keys.TENANT)),
        _text(get(keys.RELEASE)),
        codes := texts_in(get(keys.FINDINGS)),
        tuple(_own_findings(span)) if codes else (),
        None,
        _count(get(keys.LOOP_LENGTH)) or 0,
        _text(get(keys.ERROR_TYPE)),
        _metadata(span),
        tool_set,
        _count(get(keys.REQUEST_BYTES)) or 0,
        texts_in(get(keys.REQUESTED_TOOLS)),
    )
    if row.cache_write and get(keys.CACHE_WRITE_PREMIUM) is None:
        row.cache_saving -= _write_premium(row, get(keys.COST_DETAILS))
    if added := _count(get(keys.ADDED_TOKENS)):
        row.large_result_cost = input_cost(row, get(keys.COST_DETAILS), (row.input or 0) - added, added)
    return row


def input_cost(call: Row, cost_details: object, start: int, tokens: int) -> float | None:
    """Return what a call paid for `tokens` of its input, from position `start` on."""
    amounts = _amounts(cost_details)
    if "input" not in amounts:
        return None
    cached = min(tokens, max(0, call.cache_read - start))
    cached_rate = amounts.get("input_cached_tokens", 0.0) / max(1, call.cache_read)
    uncached = amounts["input"] + amounts.get("input_cache_creation", 0.0)
    return cached * cached_rate + (tokens - cached) * uncached / max(1, (call.input or 0) - call.cache_read)


def _own_findings(span: FinishedSpan) -> Iterator[Finding]:
    for finding in findings_on(span):
        bare = replace(finding, trace_id=0, span_id=0, tool=_text(finding.tool), at=_text(finding.at))
        with suppress(msgspec.ValidationError):  # One that could not be read back would spoil its batch.
            yield msgspec.json.decode(msgspec.json.encode(bare), type=Finding)


def _metadata(span: FinishedSpan) -> dict[str, str]:
    return {
        _text(key.removeprefix(keys.METADATA_PREFIX)) or "": _text(value) or ""
        for key, value in span.attributes.items()
        if key.startswith(keys.METADATA_PREFIX)
    }


def tool_sizes(offered_tools: object) -> dict[str, int]:
    """Return each definition's bytes by tool name, from the value of `keys.OFFERED_TOOLS`."""
    return {name: int(size) for name, size in _amounts(offered_tools).items()}


def _amounts(json_object: object) -> dict[str, float]:
    try:
        return msgspec.json.decode(_text(json_object) or "", type=dict[str, float])
    except msgspec.DecodeError:
        return {}


def _write_premium(row: Row, cost_details: object) -> float:
    """Work out what cache writes cost above plain input, which 0.1 did not take off the saving."""
    amounts = _amounts(cost_details)
    fresh = (row.input or 0) - row.cache_read - row.cache_write
    if not amounts:
        return 0.0
    if fresh > 0 and amounts.get("input"):
        rate = amounts["input"] / fresh
    elif row.cache_read and row.cache_saving:
        rate = (row.cache_saving + amounts.get("input_cached_tokens", 0.0)) / row.cache_read
    else:
        return 0.0
    return amounts.get("input_cache_creation", 0.0) - row.cache_write * rate


def index_batch(spans: Sequence[FinishedSpan], offset: int = 0, length: int = 0) -> Batch:
    traces: dict[int, int] = {}
    tool_sets: dict[str, int] = {}
    rows = []
    for span in spans:
        offered = _text(span.attributes.get(keys.OFFERED_TOOLS))
        tool_set = None if offered is None else tool_sets.setdefault(offered, len(tool_sets))
        rows.append(row_of(span, traces.setdefault(span.trace_id, len(traces)), tool_set))
    trace_ids = [f"{each:032x}" for each in traces]
    return Batch(offset, length, trace_ids, Raw(msgspec.json.encode(rows)), [*tool_sets])


def _text(value: object) -> str | None:
    if not isinstance(value, str):
        return None
    return value if value.isascii() else value.encode(errors="replace").decode()


def texts_in(value: object) -> tuple[str, ...]:
    """Return the texts that an attribute holds, be it one or a list."""
    return tuple(filter(None, map(_text, value if isinstance(value, list | tuple) else [value])))


def _count(value: object) -> int | None:
    return value if type(value) is int and 0 <= value < 1 << 63 else None


def _amount(value: object) -> float | None:
    return float(value) if isinstance(value, int | float) and -1e18 < value < 1e18 else None
