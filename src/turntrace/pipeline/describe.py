"""A record's name and its content-free attributes."""

from collections.abc import Mapping
from functools import lru_cache

import msgspec

from turntrace.model import keys
from turntrace.model.finished import Attributes, FinishedEvent, FinishedLog, FinishedSpan
from turntrace.model.propagation import PROMPT_KEYS, SPAN_KEYS, is_observed, link_in
from turntrace.pipeline.identity import agent_name
from turntrace.pipeline.items import Log
from turntrace.privacy.gate import Gate
from turntrace.records import Generation, Identity, Root, Run, Span, Step, Tool
from turntrace.settings.model import Settings
from turntrace.util.clock import iso_time, wall_offset_ns

_HOST = "server.address"
_WORKFLOW, _AGENT = (
    ("invoke_workflow", "chain", keys.WORKFLOW_NAME),
    ("invoke_agent", "agent", keys.AGENT_NAME),
)
_STEP_OPERATIONS = {"chain": "invoke_workflow", "retriever": "retrieval"}


class Describer:
    def __init__(self, settings: Settings, gate: Gate) -> None:
        self._settings, self._label, self._labelled = settings, gate.label, gate.labelled
        gate.on_new_secret = self._forget_labels
        self._forget_labels()

    def _forget_labels(self) -> None:
        """Make the cached labels anew, as when a secret has become known."""
        settings, label = self._settings, self._label
        self._call_labels = lru_cache(maxsize=64)(self._label_call)  # Most calls repeat them.
        self._last: tuple[Identity | None, Attributes] = (None, {})
        fixed = {
            keys.ENVIRONMENT: settings.environment,
            keys.RELEASE: settings.release,
            "langfuse.trace.metadata.service_name": settings.service_name,
            "langfuse.trace.metadata.task_run_id": settings.task_run_id,
        }
        self._fixed: Attributes = {key: label(value) for key, value in fixed.items() if value}

    def describe(self, record: Span, identity: Identity) -> FinishedSpan:
        attributes = self._shared(identity).copy()
        if isinstance(record, Run):
            record.name = agent_name(record)
        name = record.name and self._label(record.name)
        if isinstance(record, Generation):
            name = self._generation(record, attributes)
            if link := identity.prompt or (identity.propagated and link_in(identity.propagated)):
                attributes |= self._propagated(link, PROMPT_KEYS)
        elif isinstance(record, Tool):
            _classify(attributes, "execute_tool", "tool")
            attributes[keys.TOOL_NAME] = name
            if record.call_id:
                attributes[keys.TOOL_CALL_ID] = self._label(record.call_id)
            name = f"execute_tool {name}"
        elif isinstance(record, Run):
            operation, kind, key = _WORKFLOW if isinstance(record, Root) else _AGENT
            _classify(attributes, operation, kind)
            attributes[key], attributes[keys.PROMPT_NUMBER] = name, record.prompt_number or 1
            name = f"{operation} {name}"
        elif isinstance(record, Step):
            _classify(attributes, _STEP_OPERATIONS[record.kind], record.kind)

        trace, parent = record.trace, record.parent or _root_above(record, identity)
        if trace.root is not None and trace.root.trace_name:
            attributes[keys.TRACE_NAME] = self._label(trace.root.trace_name)
        if trace.parent_is_ours and not (trace.inherited and trace.inherited.name):
            attributes.pop(keys.TRACE_NAME, None)  # The trace has its name from another process.
        elif parent is None and is_observed(identity.propagated, trace.id):
            attributes[keys.IS_OBSERVED_ROOT] = True
        elif parent is None:
            attributes.setdefault(keys.TRACE_NAME, name)
            if trace.parent_id and not trace.parent_is_ours:
                attributes[keys.IS_APP_ROOT] = True
        attributes[keys.OUTCOME] = record.outcome or "ok"
        span = FinishedSpan(
            name=name,
            trace_id=trace.id,
            span_id=record.span_id,
            parent_id=trace.parent_id if parent is None else parent.span_id,
            start_ns=record.start_ns + trace.wall_offset_ns,
            end_ns=max(record.start_ns, record.end_ns) + trace.wall_offset_ns,
            attributes=attributes,
            kind="client" if isinstance(record, Generation) else "internal",
            is_local_root=parent is None,
            link=trace.link if parent is None else None,
        )
        if record.outcome == "error":
            span.failed = True
            span.status_message = attributes[keys.ERROR_TYPE] = self._label(record.error_type or "_OTHER")
        if record.terminated_by:
            attributes[keys.TERMINATED_BY] = record.terminated_by
        if record.attributes:
            attributes |= self._labelled(record.attributes)
        for event in record.events or ():
            time_ns = event.time_ns + trace.wall_offset_ns
            span.events.append(FinishedEvent(event.name, time_ns, self._labelled(event.attributes)))
        if record.outcome in ("cancelled", "incomplete"):
            span.warn(f"{record.outcome}: {record.terminated_by}" if record.terminated_by else record.outcome)
        return span

    def describe_log(self, log: Log, identity: Identity) -> FinishedLog:
        event, span = log.event, log.span
        return FinishedLog(
            name=event.name,
            time_ns=event.time_ns + (span.trace.wall_offset_ns if span else wall_offset_ns()),
            severity=log.severity,
            attributes=self._shared(identity) | event.attributes,
            trace_id=span.trace.id if span else 0,
            span_id=span.span_id if span else 0,
        )

    def _shared(self, identity: Identity) -> Attributes:
        """Return the attributes that every span and log of one identity carries. Do not edit them."""
        if identity is self._last[0]:
            return self._last[1]
        label, attributes = self._label, self._fixed.copy()
        if identity.session_id:
            attributes[keys.SESSION_ID] = attributes[keys.CONVERSATION_ID] = label(str(identity.session_id))
        if identity.user_id:
            attributes[keys.USER_ID] = label(str(identity.user_id))
        if identity.tenant:
            attributes[keys.TENANT] = label(identity.tenant)
        if identity.name:
            attributes[keys.TRACE_NAME] = label(str(identity.name))
        if identity.tags:
            attributes[keys.TAGS] = [label(str(tag)) for tag in identity.tags]
        for key, value in identity.metadata.items():
            text = value if isinstance(value, str) else msgspec.json.encode(value, enc_hook=str).decode()
            attributes[f"{keys.METADATA_PREFIX}{label(str(key))}"] = label(text)
        if identity.propagated:
            attributes |= self._propagated(identity.propagated, SPAN_KEYS)
        self._last = (identity, attributes)
        return attributes

    def _propagated(self, facts: Mapping[str, str | int], names: Mapping[str, str]) -> Attributes:
        return self._labelled({key: facts[name] for name, key in names.items() if facts.get(name)})

    def _generation(self, record: Generation, attributes: Attributes) -> str:
        request, reply, label = record.request, record.reply, self._label
        assert request is not None and reply is not None
        operation, exchange = request.operation, record.exchange
        port = exchange.port or (80 if exchange.scheme in ("http", "ws") else 443)
        facts = request.model, reply.model, record.agent, record.api, record.purpose, exchange.host
        name, repeated = self._call_labels(operation, port, facts)
        attributes |= repeated
        if reply.id:
            attributes["gen_ai.response.id"] = label(reply.id)
        if reply.finish_reasons:
            attributes[keys.FINISH_REASONS] = reply.finish_reasons
        if exchange.status_code >= 300:
            attributes[keys.STATUS_CODE] = exchange.status_code
        if request.parameters:
            attributes |= self._labelled(request.parameters, keys.PARAMETER_PREFIX)
        if request.output_type:
            attributes["gen_ai.output.type"] = request.output_type
        if operation == "embeddings" and (size := reply.dimensions or request.parameters.get("dimensions")):
            attributes["gen_ai.embeddings.dimension.count"] = size
        if request.stream:
            attributes["gen_ai.request.stream"] = True
            if reply.first_chunk_ns:
                attributes[keys.TIME_TO_FIRST_CHUNK] = _seconds(record, reply.first_chunk_ns)
            if reply.first_content_ns:
                attributes[keys.TIME_TO_FIRST_TOKEN] = _seconds(record, reply.first_content_ns)
                wall_ns = reply.first_content_ns + record.trace.wall_offset_ns
                attributes[keys.COMPLETION_START_TIME] = iso_time(wall_ns)
        return name

    def _label_call(self, operation: str, port: int, facts: tuple[str | None, ...]) -> tuple[str, Attributes]:
        """Return the name of a call's span, and the attributes that it has in common with others."""
        names = keys.REQUEST_MODEL, keys.RESPONSE_MODEL, keys.AGENT_NAME, keys.API, keys.PURPOSE, _HOST
        found = self._labelled({key: text for key, text in zip(names, facts, strict=True) if text})
        _classify(found, operation, "embedding" if operation == "embeddings" else "generation")
        if _HOST in found:
            found["server.port"] = port
        model = found.get(keys.REQUEST_MODEL) or found.get(keys.RESPONSE_MODEL)
        return f"{operation} {model}" if model else operation, found


def _root_above(record: Span, identity: Identity) -> Root | None:
    """Return the unit's root if it is kept. Work under a deeper span of Langfuse's SDK stays there."""
    trace, root = record.trace, record.trace.root
    if root is None or root.silent:
        return None
    is_deeper = trace.parent_id != root.trace.parent_id and is_observed(identity.propagated, trace.id)
    return None if is_deeper else root


def _classify(attributes: Attributes, operation: str, observation: str) -> None:
    attributes[keys.OPERATION] = operation
    attributes[keys.OBSERVATION_TYPE] = observation


def _seconds(record: Span, time_ns: int) -> float:
    return max(0, time_ns - record.start_ns) / 1e9
