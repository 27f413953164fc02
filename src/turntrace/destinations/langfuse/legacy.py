"""Spans as the events of Langfuse's legacy ingestion, for self-hosted servers without working OTLP."""

from typing import Any

import msgspec

from turntrace.model import keys
from turntrace.model.finished import FinishedSpan
from turntrace.model.propagation import PROMPT_KEYS, SPAN_KEYS
from turntrace.util.clock import iso_time


def events_of(span: FinishedSpan) -> list[dict[str, Any]]:
    """Return a span's events. Each id is fixed, so sending it again changes nothing."""
    get = span.attributes.get
    trace_id, span_id = f"{span.trace_id:032x}", f"{span.span_id:016x}"
    is_root = not span.parent_id or bool(get(keys.IS_APP_ROOT))
    shared = {
        "environment": get(keys.ENVIRONMENT),
        "version": get(SPAN_KEYS["version"]),
        "input": _parsed(get(keys.OBSERVATION_INPUT)),
        "output": _parsed(get(keys.OBSERVATION_OUTPUT)),
    }
    observation = shared | {
        "id": span_id,
        "traceId": trace_id,
        "parentObservationId": None if is_root else f"{span.parent_id:016x}",
        "name": get(keys.TOOL_NAME) or span.name,
        "startTime": iso_time(span.start_ns),
        "endTime": iso_time(span.end_ns),
        "level": get(keys.LEVEL) or ("ERROR" if span.failed else None),
        "statusMessage": get(keys.STATUS_MESSAGE) or span.status_message or None,
        "metadata": _under(span, keys.OBSERVATION_METADATA_PREFIX)
        | {"attributes": {k: v for k, v in span.attributes.items() if not k.startswith("langfuse.")}},
    }
    kind = "event" if get(keys.OBSERVATION_TYPE) == "event" else "span"
    if get(keys.OBSERVATION_TYPE) in ("generation", "embedding"):
        kind = "generation"
        observation |= _generation(span)
    bodies = [(kind, observation)]
    if is_root:
        trace = shared | {
            "id": trace_id,
            "timestamp": iso_time(span.start_ns),
            "name": get(keys.TRACE_NAME) or span.name,
            "sessionId": get(keys.SESSION_ID),
            "userId": get(keys.USER_ID),
            "tags": get(keys.TAGS),
            "release": get(keys.RELEASE),
            "metadata": _under(span, keys.METADATA_PREFIX),
        }
        bodies.insert(0, ("trace", trace))
    return [
        {
            "id": f"{trace_id}-{span_id}-{kind}",
            "type": f"{kind}-create",
            "timestamp": iso_time(span.end_ns),
            "body": {key: value for key, value in body.items() if value is not None},
        }
        for kind, body in bodies
    ]


def _generation(span: FinishedSpan) -> dict[str, Any]:
    get = span.attributes.get
    parameters = _under(span, keys.PARAMETER_PREFIX)
    requested = parameters.pop("model", None)
    return {
        "model": get(keys.OBSERVATION_MODEL) or get(keys.RESPONSE_MODEL) or requested,
        "modelParameters": parameters or None,
        "completionStartTime": get(keys.COMPLETION_START_TIME),
        "promptName": get(PROMPT_KEYS["prompt_name"]),
        "promptVersion": get(PROMPT_KEYS["prompt_version"]),
        "usageDetails": _parsed(get(keys.USAGE_DETAILS)),
        "costDetails": _parsed(get(keys.COST_DETAILS)),
    }


def _under(span: FinishedSpan, prefix: str) -> dict[str, Any]:
    return {
        key.removeprefix(prefix): value for key, value in span.attributes.items() if key.startswith(prefix)
    }


def _parsed(value: Any) -> Any:
    if not isinstance(value, str) or not value.startswith(("{", "[")):
        return value
    try:
        return msgspec.json.decode(value)
    except (msgspec.DecodeError, RecursionError):
        return value
