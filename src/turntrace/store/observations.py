"""Turns Langfuse's observations into our spans, so that a `StoredTrace` can be built from either."""

import zlib
from datetime import datetime
from typing import Any

from turntrace.model import keys
from turntrace.model.finished import Attributes, FinishedSpan
from turntrace.store.conversation import as_text

# What Langfuse keeps under `metadata.attributes`, and has no field for.
_KEPT = (
    keys.OUTCOME,
    keys.PURPOSE,
    keys.TERMINATED_BY,
    keys.USAGE_PARTIAL,
    keys.COST_EXCLUDES,
    keys.ERROR_TYPE,
    keys.FINISH_REASONS,
    keys.TOOL_CALL_ID,
)


def span_of(observation: Any) -> FinishedSpan:
    kind, name = observation.type.lower(), observation.name or ""
    start_ns = _nanoseconds(observation.start_time)
    started = observation.completion_start_time
    metadata = observation.metadata or {}
    original = metadata["attributes"] if isinstance(metadata.get("attributes"), dict) else {}
    facts = {
        **{key: original.get(key, metadata.get(f"attributes.{key}")) for key in _KEPT},
        keys.OBSERVATION_TYPE: kind,
        keys.IS_APP_ROOT: observation.is_root_observation or None,
        keys.SESSION_ID: observation.session_id,
        keys.TRACE_NAME: observation.trace_name,
        keys.USER_ID: observation.user_id,
        keys.AGENT_NAME: name.removeprefix("invoke_agent ") if kind == "agent" else None,
        keys.TOOL_NAME: name if kind == "tool" else None,
        keys.RESPONSE_MODEL: observation.model,
        keys.TIME_TO_FIRST_TOKEN: started and max(0, _nanoseconds(started) - start_ns) / 1e9,
        keys.OBSERVATION_INPUT: as_text(observation.input),
        keys.OBSERVATION_OUTPUT: as_text(observation.output),
        keys.COST: _cost(observation.cost_details or {}),
        **_usage(observation.usage_details or {}),
    }
    attributes: Attributes = {key: value for key, value in facts.items() if value not in (None, "")}
    return FinishedSpan(
        name=f"execute_tool {name}" if kind == "tool" else name,
        trace_id=_number(observation.trace_id, 32),
        span_id=_number(observation.id, 16),
        parent_id=_number(observation.parent_observation_id, 16),
        start_ns=start_ns,
        end_ns=_nanoseconds(observation.end_time or observation.start_time),
        attributes=attributes,
        failed=observation.level == "ERROR",
        status_message=observation.status_message or "",
    )


def _usage(buckets: dict[str, int]) -> dict[str, int]:
    """Add up Langfuse's buckets, which are disjoint and which each writer names in its own way."""

    def total(*words: str) -> int:
        return sum(count for name, count in buckets.items() if any(word in name for word in words))

    if not total("input", "output", "prompt", "completion"):
        return {}
    return {
        keys.INPUT_TOKENS: total("input", "prompt"),
        keys.OUTPUT_TOKENS: total("output", "completion"),
        keys.CACHE_READ_TOKENS: total("cached", "cache_read"),
        keys.CACHE_WRITE_TOKENS: total("cache_creation", "cache_write"),
        keys.REASONING_TOKENS: total("reasoning"),
    }


def _cost(buckets: dict[str, float]) -> float | None:
    # Not `totalCost`, which is also zero where the cost is unknown.
    return buckets.get("total", sum(buckets.values())) if buckets else None


def _nanoseconds(time: datetime) -> int:
    return round(time.timestamp() * 1e6) * 1000


def _number(text: str | None, digits: int) -> int:
    """Return an id as a number. Other writers' ids need not be hex digits."""
    try:
        return int((text or "0").replace("-", "")[-digits:], 16)
    except ValueError:
        return zlib.crc32(str(text).encode(errors="replace"))
