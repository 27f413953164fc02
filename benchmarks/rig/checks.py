"""Whether a process did the whole job. Its figures count only if it did."""

import re

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from benchmarks.child.script import ANSWER_MARK, INPUT_TOKENS, PROMPT_MARK

_USAGE_KEY = re.compile(r"usage|token_count")
_OUTPUT = re.compile(r"(output|completion)\w*\W+[1-9]")
# Instrumentors that cannot see single model calls, and give each run's total.
_TOTALS_ONLY = ("openinference.instrumentation.claude_agent_sdk",)


def problem(ledger, workload, operations, content):
    """What is wrong with the telemetry in `ledger`, or None."""
    answers = operations * workload.answers
    calls = answers * workload.script.calls
    if len(ledger.model_calls) != calls:
        return f"made {len(ledger.model_calls)} model calls, not {calls}"
    traces = {path: bodies for path, bodies in ledger.posts.items() if path.endswith("/traces")}
    if calls and not traces:
        return "no spans arrived"
    for expected in workload.expects:
        if not any(re.search(expected, path) for path in ledger.posts):
            return f"nothing arrived at {expected}"
    for bodies in traces.values():
        if found := _span_problem(bodies, calls, answers, content, workload.generates):
            return found
    return None


def _span_problem(bodies, calls, answers, content, generates):
    spans = {
        span.span_id: (span, scope.scope.name)
        for body in bodies
        for resource in ExportTraceServiceRequest.FromString(body).resource_spans
        for scope in resource.scope_spans
        for span in scope.spans
    }.values()
    counted = 0
    for span, scope in spans:
        covered = calls // answers if scope in _TOTALS_ONLY else 1
        counted += covered * _has_usage(span, covered * INPUT_TOKENS, generates)
    if counted < calls:
        return f"{counted} of {calls} calls arrived with usage"
    encoded = [span.SerializeToString() for span, _ in spans]
    for name, mark in (("prompts", PROMPT_MARK), ("answers", ANSWER_MARK)):
        found = sum(mark.encode() in span for span in encoded)
        if content == "on" and generates and found < answers:
            return f"{found} of {answers} {name} arrived"
        if content == "off" and found:
            return f"{name} arrived with content off"
    return None


def _has_usage(span, input_tokens, generates):
    """Any naming convention will do. The input count has to be the model's, and the output above zero."""
    usage = " ".join(
        f"{each.key}={each.value.string_value or each.value.int_value}"
        for each in span.attributes
        if _USAGE_KEY.search(each.key)
    )
    return bool(re.search(rf"\b{input_tokens}\b", usage) and (_OUTPUT.search(usage) or not generates))
