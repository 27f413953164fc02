import json
import time

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from tests.destinations.destinations import closed_port, destination_for, flush, names, span, until
from tests.support import Fault, OtlpReceiver
from turntrace.destinations.delivery.client import Response
from turntrace.destinations.delivery.outcomes import failure_of
from turntrace.model.finished import Delivery, FinishedLog, FlushReason
from turntrace.settings.model import Endpoint

pytestmark = pytest.mark.usefixtures("quick")


def log():
    return FinishedLog(name="session_start", time_ns=5, severity="warn", attributes={"a": 1}, trace_id=9)


@pytest.mark.parametrize("compression", ["none", "gzip", "deflate"])
def test_spans_and_logs_arrive_compressed_as_configured(otlp, compression):
    destination = destination_for(otlp, OTEL_EXPORTER_OTLP_COMPRESSION=compression)
    destination.add_log(log())
    assert flush(destination, span("a"), span("b")) == Delivery(sent=2)
    assert names(otlp) == ["a", "b"]
    [arrived] = otlp.logs
    assert (arrived.name, arrived.severity, arrived.attributes) == ("session_start", 13, {"a": 1})
    assert {each.headers.get("content-encoding", "none") for each in otlp.requests} == {compression}


@pytest.mark.parametrize("fault", [*({"status": s} for s in (408, 429, 500, 502, 503, 504)), {"reset": True}])
def test_a_passing_failure_is_retried_without_a_word(otlp, fault, caplog):
    otlp.fail(**fault)
    assert flush(destination_for(otlp), span("a")) == Delivery(sent=1, failures=1)
    assert names(otlp) == ["a"]
    assert not caplog.messages


def test_retry_after_is_honoured_even_by_a_flush(otlp):
    otlp.fail(429, headers={"Retry-After": "1"})
    destination, started = destination_for(otlp), time.monotonic()
    assert flush(destination, span()).ok
    assert time.monotonic() - started >= 1

    otlp.fail(429, headers={"Retry-After": "300"})
    assert flush(destination, span()).spooled == 1
    assert flush(destination).spooled == 1
    assert [each.status for each in otlp.requests] == [429, 200, 429]


@pytest.mark.parametrize(
    ("value", "seconds"),
    [("7", 7), ("Sat, 02 Jan 2027 10:00:20 GMT", 20), ("-3", 0), ("nan", 0), ("soon", 0), ("9" * 400, 600)],
)
def test_retry_after_is_seconds_or_a_date(value, seconds):
    response = Response(503, {"retry-after": value, "date": "Sat, 02 Jan 2027 10:00:00 GMT"}, b"")
    assert failure_of(response, Endpoint(url="http://127.0.0.1")).retry_after == seconds


def test_an_outage_is_said_once_and_its_data_arrives_later_in_order(otlp, caplog):
    otlp.fail(503, times=None)
    destination, spans = destination_for(otlp), [span(str(number)) for number in range(20)]
    for each in spans:
        destination.add(each)
        destination.seal(FlushReason.DUE)
    until(lambda: destination.status().failures > 8)
    assert (destination.status().sent, destination.status().spooled) == (0, 20)

    otlp.faults.clear()
    until(lambda: destination.status().ok, lambda: destination.seal(FlushReason.DUE))
    assert [int(each.span_id, 16) for each in otlp._spans] == [each.span_id for each in spans]
    assert len([each for each in otlp.requests if each.status == 200]) <= 2
    [warning] = caplog.messages
    assert "otlp" in warning and "503" in warning


def test_a_batch_that_is_too_large_is_split_down_to_the_span_that_cannot_fit(caplog):
    spans = [span(str(number), {"text": "x" * 1000}) for number in range(40)]
    spans[13].attributes["text"] *= 20
    with OtlpReceiver(max_bytes=6000) as otlp:
        result = flush(destination_for(otlp), *spans)
    assert (result.sent, result.dropped, result.spooled) == (39, 1, 0)
    assert sorted(names(otlp)) == sorted(str(number) for number in range(40) if number != 13)
    assert len(caplog.messages) == 1


class Picky(OtlpReceiver):
    refusal = 400

    def respond(self, request):
        return (self.refusal, b"") if b"poison" in request.body else super().respond(request)


def test_one_refused_span_takes_no_other_with_it():
    with Picky() as otlp:
        result = flush(destination_for(otlp), *(span("poison" if n == 70 else "fine") for n in range(100)))
    assert (result.sent, result.dropped, result.spooled) == (99, 1, 0)


def test_a_backend_that_refuses_everything_is_not_asked_about_each_span(otlp):
    otlp.fail(400, times=None)
    result = flush(destination_for(otlp), *(span() for _ in range(500)))
    assert (result.sent, result.dropped, result.ok) == (0, 500, False)
    assert len(otlp.requests) < 60


@pytest.mark.parametrize("status", [403, 500])
def test_a_batch_that_always_fails_holds_up_no_other_and_is_given_up_on(status):
    with Picky() as otlp:
        otlp.refusal = status
        destination = destination_for(otlp)
        assert flush(destination, span("poison")).spooled == 1
        until(lambda: destination.status().dropped, lambda: flush(destination, span("fine")))
        result = flush(destination, span("fine"))
    assert result.ok and result.dropped == 1
    assert set(names(otlp)) == {"fine"}


@pytest.mark.parametrize("form", ["protobuf", "json"])
def test_a_partial_success_is_counted_and_not_resent(otlp, form):
    answer = ExportTraceServiceResponse(partial_success={"rejected_spans": 2, "error_message": "private"})
    body = json.dumps({"partialSuccess": {"rejectedSpans": "2"}}).encode()
    headers = {"content-type": "application/json"} if form == "json" else {}
    otlp.fail(200, body=body if form == "json" else answer.SerializeToString(), headers=headers)
    result = flush(destination_for(otlp), span(), span(), span())
    assert (result.sent, result.dropped, len(otlp.requests)) == (1, 2, 1)
    assert "private" not in result.error


def test_a_redirect_on_the_same_server_is_followed_with_the_body(otlp):
    otlp.fail(307, headers={"location": "/moved/v1/traces"})
    assert flush(destination_for(otlp), span("a")).ok
    assert (otlp.requests[-1].path, names(otlp)) == ("/moved/v1/traces", ["a"])


def test_other_redirects_and_web_pages_are_failures_that_keep_the_data(otlp):
    destination = destination_for(otlp, OTEL_EXPORTER_OTLP_HEADERS="x-key=1")
    destination.add(span())
    with OtlpReceiver() as other:
        for fault in (
            {"status": 307, "headers": {"location": f"{other.url}/v1/traces"}},
            {"status": 302, "headers": {"location": "/login"}},
            {"status": 308, "headers": {"location": "/v1/traces"}},
            {"status": 200, "body": b"\n<!DOCTYPE html><title>Sign in</title>"},
            {"status": 404},
        ):
            otlp.faults[:] = [Fault(**fault, times=None)]
            result = flush(destination)
            assert (result.sent, result.spooled) == (0, 1)
            assert "OTEL_EXPORTER_OTLP_ENDPOINT" in result.error
    assert not other.requests


@pytest.mark.parametrize("status", [404, 405, 501])
def test_a_backend_without_logs_is_quietly_sent_no_more(otlp, status, caplog):
    otlp.fail(status, path="/v1/logs", times=None)
    destination = destination_for(otlp)
    for _ in range(3):
        destination.add_log(log())
        assert flush(destination, span()).ok
    assert [each.path for each in otlp.requests].count("/v1/logs") == 1
    assert not caplog.messages


def test_hanging_logs_hold_up_no_span(otlp):
    otlp.fail(hang=True, path="/v1/logs")
    destination = destination_for(otlp)
    destination.add_log(log())
    destination.seal(FlushReason.DUE)
    otlp.wait_for(lambda: otlp.requests)
    destination.add(span())
    destination.seal(FlushReason.DUE)
    until(lambda: destination.status().sent == 1)
    assert not flush(destination, timeout=0.05).ok
    otlp.release()
    assert flush(destination).ok


def test_a_request_times_out_and_is_made_again(otlp):
    otlp.fail(hang=True, status=503)
    destination = destination_for(otlp, OTEL_EXPORTER_OTLP_TIMEOUT="1")
    destination.add(span())
    until(lambda: flush(destination).ok)
    assert destination.status().failures >= 1


def test_a_refused_connection_is_named_without_the_urls_secrets():
    with closed_port() as holder:
        url = f"http://127.0.0.1:{holder.getsockname()[1]}"
        result = flush(destination_for(OTEL_EXPORTER_OTLP_ENDPOINT=f"{url}/private?key=private"), span())
    assert (result.sent, result.spooled) == (0, 1)
    assert f"cannot connect to {url} " in result.error and "private" not in result.error


def test_a_connection_is_kept_and_replaced_when_the_server_closes_it(otlp):
    destination = destination_for(otlp)
    flush(destination, span())
    flush(destination, span())
    [connection] = otlp.connections
    connection.shutdown(2)
    assert flush(destination, span()) == Delivery(sent=3)


def test_requests_go_through_the_proxy_unless_the_host_is_exempt(otlp, monkeypatch):
    with OtlpReceiver() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url.replace("//", "//user:pass%20word@"))
        monkeypatch.setenv("no_proxy", "")
        assert flush(destination_for(otlp), span()).ok
        [request] = proxy.requests
        assert request.path == f"{otlp.url}/v1/traces"
        assert request.headers["proxy-authorization"] == "Basic dXNlcjpwYXNzIHdvcmQ="

        for number, exempt in enumerate(("example.org, 127.0.0.1", "127.0.0.0/8", "*")):
            monkeypatch.setenv("no_proxy", exempt)
            assert flush(destination_for(otlp, OTEL_EXPORTER_OTLP_HEADERS=f"n={number}"), span()).ok
    assert len(otlp.spans) == 3
    assert b"proxy-authorization" not in otlp.raw


def test_a_socks_proxy_is_named_and_not_bypassed(otlp, monkeypatch):
    monkeypatch.setenv("http_proxy", f"socks5://127.0.0.1:{otlp.port}")
    monkeypatch.setenv("no_proxy", "")
    assert "HTTP_PROXY" in flush(destination_for(otlp), span()).error
    assert not otlp.connections
