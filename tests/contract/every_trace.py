"""What holds in every scenario."""

import re

import pytest
from genai_prices import Usage, calc_price

from .checks import on
from .launches import SETTINGS
from .scenarios import RACING, RECONFIGURING

OPERATIONS = {
    "agent": "invoke_agent",
    "generation": "chat",
    "tool": "execute_tool",
    "chain": "invoke_workflow",
    "retriever": "retrieval",
}
NOISE = (
    "Traceback",
    "Failed to detach",
    "different Context",
    "Overriding of",
    "never awaited",
    "never retrieved",
)
# Traced or not, openai's client complains if it happens to be collected under a later event loop.
LATE_CLOSE = re.compile(r"never retrieved\nfuture: .*AsyncClient\.aclose.*Event loop is closed.*\nTraceback")


@on(but=RECONFIGURING)
def test_the_app_and_the_model_see_no_difference(played):
    untraced = played.launches.of(played.name, "untraced").results[played.name]
    assert not untraced["crash"], untraced["crash"]
    assert played.output == untraced["output"]
    if played.name not in RACING:
        assert played.requests == untraced["requests"]


@on("labelled")
def test_we_print_nothing_and_cause_no_complaints(played):
    traced, untraced = played.launch.process, played.launches.of(played.name, "untraced").process
    assert played.launch.warnings == []
    assert len(traced.stdout.splitlines()) == len(untraced.stdout.splitlines())
    for noise in NOISE:
        assert LATE_CLOSE.sub("", traced.stderr).count(noise) <= untraced.stderr.count(noise), traced.stderr


@on("labelled", "restarted")
def test_both_backends_get_the_same_spans_once_and_all_have_their_parents(played):
    def rows(backend):
        return sorted((span.trace_id, span.span_id, span.parent_id, span.name) for span in backend.spans)

    otlp, langfuse = played.launch.otlp, played.launch.langfuse
    assert langfuse.violations == []
    assert rows(otlp) == rows(langfuse)
    assert all(root.get("langfuse.internal.is_app_root") for root in otlp.roots if root.parent_id)


@on(but=["target_moved"])
def test_every_span_has_its_attributes(played):
    assert played.roots
    for root in played.roots:
        assert root.type == "agent"
        for span in root.walk():
            check_common(span, root)
            if span.type == "agent":
                assert span.name == f"invoke_agent {span['gen_ai.agent.name']}"
                assert span["turntrace.prompt_number"] >= 1
            elif span.type == "tool":
                assert span.name == f"execute_tool {span['gen_ai.tool.name']}"
            if span.type != "generation":
                assert not [key for key in span.attributes if "usage" in key or "cost" in key]
            if played.name != "steps" and span.type in ("chain", "retriever"):
                assert span not in played.of_type(span.type), "a framework's plumbing is no step"


@on(but=["target_moved"])
def test_only_the_loop_has_a_finding(played):
    listed = [span for root in played.roots for span in root.walk() if "turntrace.findings" in span]
    expected = [played.roots[0], played.of_type("tool")[-1]] if played.name == "looping" else []
    assert listed == expected
    assert all(list(span["turntrace.findings"]) == ["loop"] for span in listed)


def check_common(span, root):
    assert span.scope == "turntrace" and span.scope_version
    assert span["gen_ai.operation.name"] == OPERATIONS[span.type]
    assert span.resource["service.name"] == SETTINGS["OTEL_SERVICE_NAME"]
    assert span["langfuse.trace.metadata.service_name"] == SETTINGS["OTEL_SERVICE_NAME"]
    assert span["langfuse.trace.metadata.task_run_id"] == SETTINGS["TURNTRACE_TASK_RUN_ID"]
    assert span["langfuse.environment"] == SETTINGS["TURNTRACE_ENVIRONMENT"]
    assert span["langfuse.release"] == SETTINGS["TURNTRACE_RELEASE"]
    assert span["langfuse.trace.name"] == root["langfuse.trace.name"]
    assert span.get("session.id") == span.get("gen_ai.conversation.id") == root.get("session.id")
    assert span.get("user.id") == root.get("user.id")
    assert span.outcome in ("ok", "error", "cancelled", "paused")
    assert span.failed == ("error.type" in span) == (span.outcome == "error")
    assert root.start_ns <= span.start_ns <= span.end_ns


@on(but=[*RACING, "off_wire", "target_moved"])
def test_each_model_call_is_counted_once_with_the_usage_that_was_handed_out(played):
    calls = played.of_type("generation")
    assert len(calls) == len(played.requests) > 0
    answered = {request["id"]: request for request in played.requests if request["answered"]}
    finished = [call for call in calls if call.outcome == "ok"]
    assert sorted(call["gen_ai.response.id"] for call in finished) == sorted(answered)
    for call in finished:
        check_generation(call, answered[call["gen_ai.response.id"]], played.sdk)

    traces = {root.trace_id for root in played.roots}
    ids = {call.span_id for call in calls if call.outcome != "ok"}
    observed = [each for each in played.launch.langfuse.observations if each["traceId"] in traces]
    total = sum(each["usageDetails"].get("total", 0) for each in observed if each["id"] not in ids)
    usages = [request["usage"] for request in answered.values() if request["usage"]]
    assert total == sum(sum(usage.values()) - usage["reasoning"] for usage in usages)


def check_generation(call, request, sdk):
    assert call.name == f"chat {request['model']}" and call.kind == "client"
    assert call["gen_ai.request.model"] == request["model"]
    assert call["gen_ai.provider.name"]
    if request["agent"] not in (None, "tool"):
        assert call["turntrace.api"] == sdk.api
        assert call["gen_ai.response.model"] == request["model"]
        assert call["gen_ai.response.finish_reasons"]
    if not request["stream"]:
        assert "turntrace.time_to_first_token" not in call
    elif sdk.has("wire"):
        assert 0 < call["gen_ai.response.time_to_first_chunk"] <= call["turntrace.time_to_first_token"]
    if request["usage"] is None:
        assert not [key for key in call.attributes if "usage" in key and key != "turntrace.usage.missing"]
    else:
        check_usage(call, request["model"], **request["usage"])


def check_usage(call, model, input, output, cache_read, cache_write, reasoning):
    expected = {
        "input_tokens": input + cache_read + cache_write,
        "output_tokens": output,
        "cache_read.input_tokens": cache_read,
        "cache_write.input_tokens": cache_write,
        "cache_creation.input_tokens": cache_write,
        "reasoning.output_tokens": reasoning,
    }
    assert {key: call.get(f"gen_ai.usage.{key}", 0) for key in expected} == expected
    buckets = {
        "input": input,
        "input_cached_tokens": cache_read,
        "input_cache_creation": cache_write,
        "output": output - reasoning,
        "output_reasoning_tokens": reasoning,
    }
    details = call.json("langfuse.observation.usage_details")
    assert {key: details.get(key, 0) for key in buckets} == buckets

    usage = Usage(
        input_tokens=expected["input_tokens"],
        cache_read_tokens=cache_read,
        cache_write_tokens=cache_write,
        output_tokens=output,
    )
    price = pytest.approx(float(calc_price(usage, model).total_price))
    costs = call.json("langfuse.observation.cost_details")
    assert call["turntrace.cost.source"] in ("model-pricing", "provided")
    assert call["gen_ai.usage.cost"] == costs.pop("total") == price
    assert sum(costs.values()) == price or call["turntrace.cost.source"] == "provided"


@on("labelled", "streamed", "parallel_tools", "many_users", "subagent", "handoff", needs=["tool_call_ids"])
def test_each_tool_is_under_the_call_that_asked_for_it(played):
    askers = {call: request["id"] for request in played.requests for call in request["tool_calls"]}
    for tool in played.of_type("tool"):
        assert tool.parent.get("gen_ai.response.id") == askers[tool["gen_ai.tool.call.id"]]
