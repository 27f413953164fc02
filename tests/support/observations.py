"""How Langfuse reads a span."""

import json
import re
from datetime import UTC, datetime

PROJECT = {
    "id": "project-1",
    "name": "Stand-in",
    "organization": {"id": "organization-1", "name": "Stand-in"},
    "metadata": {},
}
_OWN = "langfuse.observation."
_TYPES = {"agent", "generation", "tool", "span", "event", "chain", "embedding", "retriever", "guardrail"}
_FILTERS = ("traceId", "sessionId", "userId", "name", "type", "level", "environment")


def observation(span):
    def first(*keys):
        return next((each[key] for key in keys for each in (span, span.resource) if key in each), None)

    is_agent = span.get("gen_ai.operation.name") == "invoke_agent"
    model = None if is_agent else first(f"{_OWN}model.name", "gen_ai.response.model", "gen_ai.request.model")
    usage, cost = ({}, {}) if is_agent else (_usage(span), _cost(span))
    given, answer = (
        first(f"{_OWN}input", "gen_ai.input.messages"),
        first(f"{_OWN}output", "gen_ai.output.messages"),
    )
    if model and not (usage or cost) and (given or answer):  # It tokenises the content, and prices that.
        usage = {"input": len(given or "") // 4, "output": len(answer or "") // 4}
        cost = {"total": sum(usage.values()) / 1e6}
    elif not cost and usage == {"input": 0, "output": 0}:
        cost = {"total": 0}
    started = span.get(f"{_OWN}completion_start_time")
    return {
        "id": span.span_id,
        "traceId": span.trace_id,
        "projectId": PROJECT["id"],
        "parentObservationId": span.parent_id or None,
        "isRootObservation": not span.parent_id or span.get("langfuse.internal.is_app_root") is True,
        "type": (span.type or ("agent" if is_agent else "generation" if model else "span")).upper(),
        "name": span.get("gen_ai.tool.name", span.name),
        "startTime": _iso(span.start_ns),
        "endTime": _iso(span.end_ns),
        "completionStartTime": started and started.strip('"'),
        "latency": (span.end_ns - span.start_ns) / 1e9,
        "level": span.get(f"{_OWN}level", "ERROR" if span.failed else "DEFAULT"),
        "statusMessage": span.get(f"{_OWN}status_message", span.status_message),
        "sessionId": first("langfuse.session.id", "session.id", "gen_ai.conversation.id"),
        "userId": first("langfuse.user.id", "user.id"),
        "traceName": span.get("langfuse.trace.name"),
        "tags": span.get("langfuse.trace.tags", []),
        "environment": first("langfuse.environment", "deployment.environment.name") or "default",
        "release": first("langfuse.release"),
        "version": first("langfuse.version"),
        "promptName": span.get(f"{_OWN}prompt.name"),
        "promptVersion": span.get(f"{_OWN}prompt.version"),
        "experimentId": span.get("langfuse.experiment.id"),
        "input": first(f"{_OWN}input", "gen_ai.input.messages", "gen_ai.tool.call.arguments"),
        "output": first(f"{_OWN}output", "gen_ai.output.messages", "gen_ai.tool.call.result"),
        # A key named `attributes` replaces them. Span events are not stored.
        "metadata": {
            "attributes": {k: v for k, v in span.attributes.items() if not k.startswith("langfuse.")}
        }
        | {
            key.partition(".metadata.")[2]: value
            for key, value in span.attributes.items()
            if ".metadata." in key
        },
        "model": model,
        "providedModelName": model,
        "usageDetails": usage and {"total": sum(usage.values())} | usage,
        "costDetails": cost,
        "totalCost": cost.get("total"),
    }


def mishandled(span):
    """What Langfuse would accept with 200, and then drop or misread."""
    if span.type not in _TYPES:
        yield f"{span.type} is no observation type"
    if not re.fullmatch(r"(?!langfuse)[a-z0-9_-]{1,40}", span.get("langfuse.environment", "default").lower()):
        yield "the environment would be changed"
    for key, value in span.attributes.items():
        limited = key in ("session.id", "user.id", "langfuse.trace.name") or ".trace.metadata." in key
        if limited and not (isinstance(value, str) and len(value) <= 200):
            yield f"{key} is not a string of 200 characters or fewer"
    for key in ("input", "output", "usage_details", "cost_details", "model.parameters"):
        if not isinstance(span.get(_OWN + key, ""), str):
            yield f"{key} is not a string"
    usage, cost = _usage(span), _cost(span)
    if not all(type(count) is int and count >= 0 for count in usage.values()):
        yield "usage is not in whole numbers of zero or more"
    if cost.keys() - {"input", "output"} and "total" not in cost:
        yield "the cost has no total"
    if (usage or cost) and span.type not in ("generation", "embedding"):
        yield "usage or cost outside a generation is dropped or counted twice"


def matching(rows, query):
    wanted = {key: query[key] for key in _FILTERS if key in query}
    if "isRootObservation" in query:
        wanted["isRootObservation"] = query["isRootObservation"].lower() == "true"
    rows = [row for row in rows if all(row.get(key) == value for key, value in wanted.items())]
    for parameter, key in (("fromStartTime", "startTime"), ("fromTimestamp", "timestamp")):
        if parameter in query:
            since = datetime.fromisoformat(query[parameter])
            rows = [row for row in rows if datetime.fromisoformat(row[key]) >= since]
    return rows


def traces(observations, scores):
    """Whole traces, as the routes from before version 4 give them."""
    found = []
    for root in {each["traceId"]: each for each in observations if each["isRootObservation"]}.values():
        trace_id = root["traceId"]
        members = [each for each in observations if each["traceId"] == trace_id]
        shared = ("sessionId", "userId", "tags", "environment", "release", "input", "output", "latency")
        found.append(
            {key: root[key] for key in shared}
            | {
                "id": trace_id,
                "name": root["traceName"] or root["name"],
                "timestamp": root["startTime"],
                "public": False,
                "htmlPath": f"/project/{PROJECT['id']}/traces/{trace_id}",
                "totalCost": sum(each["totalCost"] or 0 for each in members),
                "observations": members,
                "scores": [score for score in scores if score.get("traceId") == trace_id],
            }
        )
    return found


def _usage(span):
    if f"{_OWN}usage_details" in span:
        return json.loads(span[f"{_OWN}usage_details"])
    return {side: span[key] for side in ("input", "output") if (key := f"gen_ai.usage.{side}_tokens") in span}


def _cost(span):
    if f"{_OWN}cost_details" in span:
        return json.loads(span[f"{_OWN}cost_details"])
    return {"total": span["gen_ai.usage.cost"]} if "gen_ai.usage.cost" in span else {}


def _iso(time_ns):
    return (
        datetime.fromtimestamp(time_ns / 1e9, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    )
