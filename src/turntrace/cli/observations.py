"""Langfuse's observations as our spans, so that the same code draws both."""

import json
import zlib
from datetime import datetime
from typing import Any

from turntrace.model.finished import Attributes, FinishedSpan

# What Langfuse keeps under `metadata.attributes`, and has no field for.
_KEPT = (
    "turntrace.outcome",
    "turntrace.purpose",
    "turntrace.terminated_by",
    "turntrace.usage.partial",
    "turntrace.cost.excludes",
    "error.type",
    "gen_ai.response.finish_reasons",
    "gen_ai.tool.call.id",
)


def span_of(observation: Any) -> FinishedSpan:
    kind, name = observation.type.lower(), observation.name or ""
    start_ns = _nanoseconds(observation.start_time)
    started = observation.completion_start_time
    metadata = observation.metadata or {}
    original = metadata["attributes"] if isinstance(metadata.get("attributes"), dict) else {}
    facts = {
        **{key: original.get(key, metadata.get(f"attributes.{key}")) for key in _KEPT},
        "langfuse.observation.type": kind,
        "langfuse.internal.is_app_root": observation.is_root_observation or None,
        "session.id": observation.session_id,
        "user.id": observation.user_id,
        "gen_ai.agent.name": name.removeprefix("invoke_agent ") if kind == "agent" else None,
        "gen_ai.tool.name": name if kind == "tool" else None,
        "gen_ai.response.model": observation.model,
        "turntrace.time_to_first_token": started and max(0, _nanoseconds(started) - start_ns) / 1e9,
        "langfuse.observation.input": _text(observation.input),
        "langfuse.observation.output": _text(observation.output),
        "gen_ai.usage.cost": _cost(observation.cost_details or {}),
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
    """Langfuse's buckets are disjoint, and each writer names them in its own way."""

    def total(*words: str) -> int:
        return sum(count for name, count in buckets.items() if any(word in name for word in words))

    if not total("input", "output", "prompt", "completion"):
        return {}
    return {
        "gen_ai.usage.input_tokens": total("input", "prompt"),
        "gen_ai.usage.output_tokens": total("output", "completion"),
        "gen_ai.usage.cache_read.input_tokens": total("cached", "cache_read"),
        "gen_ai.usage.cache_write.input_tokens": total("cache_creation", "cache_write"),
        "gen_ai.usage.reasoning.output_tokens": total("reasoning"),
    }


def _cost(buckets: dict[str, float]) -> float | None:
    # Not `totalCost`, which is also zero where the cost is unknown.
    return buckets.get("total", sum(buckets.values())) if buckets else None


def _nanoseconds(time: datetime) -> int:
    return round(time.timestamp() * 1e6) * 1000


def _number(text: str | None, digits: int) -> int:
    """An id. Those of other writers need not be hex digits."""
    try:
        return int((text or "0").replace("-", "")[-digits:], 16)
    except ValueError:
        return zlib.crc32(str(text).encode(errors="replace"))


def _text(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else json.dumps(value, ensure_ascii=False)
