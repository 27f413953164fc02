"""OTLP messages as plain objects, and the trees that spans make."""

import json
from dataclasses import dataclass, field


@dataclass
class Event:
    name: str
    time_ns: int
    attributes: dict


@dataclass(eq=False, repr=False)
class Span:
    """Ids are in hex, and `parent_id` is "" for none. `span[key]` and `span.get(key)` read attributes."""

    name: str
    trace_id: str
    span_id: str
    parent_id: str
    start_ns: int
    end_ns: int
    kind: str  # internal, client, server…
    failed: bool
    status_message: str
    attributes: dict
    events: list[Event]
    resource: dict
    scope: str
    scope_version: str
    links: list[tuple[str, str]] = field(default_factory=list)  # Trace and span ids.
    parent: "Span | None" = None
    children: "list[Span]" = field(default_factory=list)  # In the order in which they started.

    def __getitem__(self, key):
        return self.attributes[key]

    def __contains__(self, key):
        return key in self.attributes

    def __repr__(self):
        return f"<{self.name}: {self.outcome}>"

    def get(self, key, default=None):
        return self.attributes.get(key, default)

    def json(self, key):
        return json.loads(self.attributes[key])

    @property
    def outcome(self):
        return self.get("turntrace.outcome")

    @property
    def type(self):
        """agent, generation, tool, chain, retriever…"""
        return self.get("langfuse.observation.type")

    @property
    def metadata(self):
        """What the app or its SDK set, by key."""
        prefix, ours = "langfuse.trace.metadata.", ("service_name", "task_run_id", "cwd")
        found = {key.removeprefix(prefix): self[key] for key in self.attributes if key.startswith(prefix)}
        return {key: value for key, value in found.items() if key not in ours}

    def walk(self):
        """This span and all below it."""
        return [self, *(span for child in self.children for span in child.walk())]


@dataclass
class Log:
    name: str
    time_ns: int
    severity: int
    body: object
    attributes: dict
    trace_id: str
    span_id: str
    resource: dict


def outline(*roots):
    """The names of whole trees, a line for each span, indented by two spaces for each level."""
    return [
        line for root in roots for line in (root.name, *(f"  {below}" for below in outline(*root.children)))
    ]


def linked(spans):
    """`spans` by start time, each with its `parent` and `children`."""
    spans = sorted(spans, key=lambda span: span.start_ns)
    by_id = {(span.trace_id, span.span_id): span for span in spans}
    for span in spans:
        span.parent, span.children = by_id.get((span.trace_id, span.parent_id)), []
    for span in spans:
        if span.parent:
            span.parent.children.append(span)
    return spans


def spans_of(request):
    return [
        Span(
            name=span.name,
            trace_id=span.trace_id.hex(),
            span_id=span.span_id.hex(),
            parent_id=span.parent_span_id.hex(),
            start_ns=span.start_time_unix_nano,
            end_ns=span.end_time_unix_nano,
            kind=span.SpanKind.Name(span.kind).removeprefix("SPAN_KIND_").lower(),
            failed=span.status.code == span.status.STATUS_CODE_ERROR,
            status_message=span.status.message,
            attributes=as_dict(span.attributes),
            events=[Event(each.name, each.time_unix_nano, as_dict(each.attributes)) for each in span.events],
            resource=as_dict(group.resource.attributes),
            scope=scoped.scope.name,
            scope_version=scoped.scope.version,
            links=[(each.trace_id.hex(), each.span_id.hex()) for each in span.links],
        )
        for group in request.resource_spans
        for scoped in group.scope_spans
        for span in scoped.spans
    ]


def logs_of(request):
    return [
        Log(
            name=getattr(log, "event_name", log.body.string_value),
            time_ns=log.time_unix_nano,
            severity=log.severity_number,
            body=_plain(log.body),
            attributes=as_dict(log.attributes),
            trace_id=log.trace_id.hex(),
            span_id=log.span_id.hex(),
            resource=as_dict(group.resource.attributes),
        )
        for group in request.resource_logs
        for scoped in group.scope_logs
        for log in scoped.log_records
    ]


def metrics_of(request):
    return [
        metric
        for group in request.resource_metrics
        for scoped in group.scope_metrics
        for metric in scoped.metrics
    ]


def as_dict(pairs):
    return {pair.key: _plain(pair.value) for pair in pairs}


def _plain(value):
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return [_plain(each) for each in value.array_value.values]
    if kind == "kvlist_value":
        return as_dict(value.kvlist_value.values)
    return kind and getattr(value, kind)
