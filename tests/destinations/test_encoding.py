import math

from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

import turntrace
from tests.destinations.destinations import settings_for, span
from tests.support.spans import spans_of
from turntrace.model.finished import FinishedEvent, FinishedLog
from turntrace.otlp.decoding import decode_spans
from turntrace.otlp.encoding import ExportRequest, encode_spans

texts = st.text(max_size=10)
values = st.one_of(
    texts,
    st.booleans(),
    st.integers(-(2**63), 2**63 - 1),
    st.floats(allow_nan=False, allow_infinity=False),
    st.lists(texts, max_size=3),
)


@given(st.dictionaries(texts, values, max_size=6), texts, st.booleans(), st.booleans())
def test_a_span_comes_back_as_it_went_in(attributes, name, failed, is_local_root):
    original = span(
        name,
        attributes,
        trace_id=2**128 - 1,
        parent_id=7,
        kind="client",
        events=[FinishedEvent(name, 5, attributes)],
        failed=failed,
        status_message=name if failed else "",
        is_local_root=is_local_root,
    )
    [decoded] = decode_spans(encode_spans([original], settings_for()))
    assert decoded == original
    assert {k: type(v) for k, v in decoded.attributes.items()} == {k: type(v) for k, v in attributes.items()}


@given(
    st.dictionaries(texts, values | st.integers(0, 20_000).map("x".__mul__), max_size=4),
    texts,
    st.sampled_from([0, 1, 2**64 - 1]),
    st.sampled_from([None, (1, 2)]),
)
def test_a_batch_is_as_long_as_the_library_writes_it(attributes, name, time_ns, link):
    """A killed process's span is ended in place."""
    events = [FinishedEvent(name, time_ns, attributes)]
    original = span(name, attributes, start_ns=time_ns, events=events, link=link, failed=True)
    data = encode_spans([original], settings_for())
    request = ExportTraceServiceRequest.FromString(data)
    request.DiscardUnknownFields()
    assert len(request.SerializeToString()) == len(data)
    assert decode_spans(data)[0].link == link


def test_the_library_reads_every_field_of_a_log():
    request = ExportRequest(settings_for())
    request.add(
        FinishedLog(name="é", time_ns=5, severity="warn", attributes={"n": -1}, trace_id=1, span_id=2)
    )
    [group] = ExportLogsServiceRequest.FromString(request.take()[0]).resource_logs
    [log] = group.scope_logs[0].log_records
    assert (log.time_unix_nano, log.observed_time_unix_nano) == (5, 5)
    assert (log.severity_number, log.severity_text) == (13, "WARN")
    assert log.body.string_value == getattr(log, "event_name", "é") == "é"  # Not in opentelemetry-proto 1.34.
    assert (log.trace_id, log.span_id) == ((1).to_bytes(16), (2).to_bytes(8))
    assert [(each.key, each.value.int_value) for each in log.attributes] == [("n", -1)]
    assert group.scope_logs[0].scope.name == "turntrace"


def test_values_that_otlp_cannot_hold_lose_nothing_else():
    half = "é\ud83d!"
    attributes = {half: half, "big": 2**70, "huge": 10**5000, "nan": math.nan, "list": ["a", half], "ok": 1}
    odd = span(half, attributes, failed=True, status_message=half, events=[FinishedEvent(half, -1, {})])
    first, second = decode_spans(encode_spans([odd, span("next")], settings_for()))
    assert first.name == first.status_message == first.events[0].name == "é\ufffd!"
    assert first.attributes == {
        "é\ufffd!": "é\ufffd!",
        "big": str(2**70),
        "huge": hex(10**5000),
        "nan": "nan",
        "list": ["a", "é\ufffd!"],
        "ok": 1,
    }
    assert second.name == "next"


def test_a_batch_is_an_export_request_with_the_resource_and_scope():
    settings = settings_for(
        OTEL_SERVICE_NAME="shop", OTEL_RESOURCE_ATTRIBUTES="team=a%20b", TURNTRACE_ENVIRONMENT="staging"
    )
    data = encode_spans([span()], settings)
    [received] = spans_of(ExportTraceServiceRequest.FromString(data))
    assert (received.scope, received.scope_version) == ("turntrace", turntrace.__version__)
    wanted = {"service.name": "shop", "team": "a b", "deployment.environment.name": "staging"}
    assert received.resource.items() >= wanted.items()


def test_resource_detectors_run_when_asked_for_and_leave_out_the_command_line(monkeypatch):
    monkeypatch.setenv("OTEL_EXPERIMENTAL_RESOURCE_DETECTORS", "process")
    data = encode_spans([span()], settings_for())
    resource = next(iter(spans_of(ExportTraceServiceRequest.FromString(data)))).resource
    assert "process.pid" in resource
    assert not [key for key in resource if key.startswith("process.command")]


@given(st.lists(st.dictionaries(st.sampled_from("abc"), st.sampled_from(["x", "y", ["x"], 1, 1.0, True]))))
def test_spans_of_one_name_keep_their_own_attributes(each_span_s):
    decoded = decode_spans(encode_spans([span("alike", each) for each in each_span_s], settings_for()))
    assert [repr(sorted(each.attributes.items())) for each in decoded] == [
        repr(sorted(each.items())) for each in each_span_s
    ]


def test_content_in_utf_8_is_sent_as_text():
    text = "é" * 200_000
    decoded = decode_spans(encode_spans([span("long", {"a": text.encode()})] * 3, settings_for()))
    assert [each.attributes for each in decoded] == [{"a": text}] * 3
