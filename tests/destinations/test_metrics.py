import gc
import logging
import os
import socket
import threading

import pytest
from opentelemetry import metrics as global_metrics

from tests.destinations.destinations import until
from tests.support.otlp import OtlpReceiver
from turntrace.destinations.metrics.instruments import MAX_LABEL_SETS, Metrics
from turntrace.model.finished import Delivery, FinishedSpan
from turntrace.settings.model import Endpoint, Settings

CALL_LABELS = {
    "gen_ai.operation.name": "chat",
    "gen_ai.provider.name": "openai",
    "gen_ai.request.model": "gpt-4o",
    "gen_ai.response.model": "gpt-4o-2024-08-06",
}
CALL = CALL_LABELS | {
    "langfuse.observation.type": "generation",
    "turntrace.api": "openai.chat",
    "session.id": "session-1",
    "gen_ai.response.id": "chatcmpl-1",
    "gen_ai.usage.input_tokens": 1000,
    "gen_ai.usage.output_tokens": 50,
    "gen_ai.usage.cache_read.input_tokens": 600,
    "gen_ai.usage.cost": 0.25,
    "gen_ai.response.time_to_first_chunk": 0.125,
    "turntrace.time_to_first_token": 0.5,
}


def span(attributes, seconds=2):
    return FinishedSpan(
        name="x",
        trace_id=1,
        span_id=1,
        parent_id=0,
        start_ns=0,
        end_ns=seconds * 10**9,
        attributes=attributes,
    )


def tool(name):
    labels = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name}
    return span(labels | {"langfuse.observation.type": "tool"})


def points(receiver, name):
    """The labels and data points of the latest export of a metric."""
    metric = [each for each in receiver.metrics if each.name == name][-1]
    return [
        ({pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in point.attributes}, point)
        for point in getattr(metric, metric.WhichOneof("data")).data_points
    ]


@pytest.fixture
def receiver():
    with OtlpReceiver() as receiver:
        yield receiver


@pytest.fixture
def start(tmp_path, receiver, monkeypatch):
    senders = []

    def start(status=dict, url=f"{receiver.url}/v1/metrics", **endpoint):
        endpoint = Endpoint(url=url, url_setting="THE_URL", credentials_setting="THE_KEY", **endpoint)
        metrics = Metrics(Settings(directory=tmp_path, metrics=endpoint, service_name="shop"), status)
        senders.append(metrics._sender)
        return metrics

    yield start
    receiver.release()
    for sender in senders:
        sender.stop()
        until(lambda sender=sender: not sender._running)


def warnings(caplog):
    return [record.getMessage() for record in caplog.records if record.levelno >= logging.WARNING]


def test_calls_tools_and_runs_are_measured_under_few_labels(start, receiver):
    before = global_metrics.get_meter_provider()
    metrics = start(compression="gzip")
    run = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "Triage", "turntrace.outcome": "ok"}
    for each in (
        span(CALL),
        span(CALL),
        tool("search"),
        span(run | {"langfuse.observation.type": "agent"}, 7),
    ):
        metrics.record(each)
    metrics.flush(60, exiting=False)

    def sums(name):
        return [(labels, point.count, point.sum) for labels, point in points(receiver, name)]

    assert sums("gen_ai.client.operation.duration") == [(CALL_LABELS, 2, 4)]
    assert sums("gen_ai.client.operation.time_to_first_chunk") == [(CALL_LABELS, 2, 0.25)]
    assert sums("turntrace.time_to_first_token") == [(CALL_LABELS, 2, 1)]
    assert sums("gen_ai.client.token.usage") == [
        (CALL_LABELS | {"gen_ai.token.type": "input"}, 2, 2000),
        (CALL_LABELS | {"gen_ai.token.type": "output"}, 2, 100),
    ]
    assert sums("gen_ai.invoke_agent.duration") == [(run, 1, 7)]
    [(labels, point)] = points(receiver, "gen_ai.execute_tool.duration")
    assert (labels["gen_ai.tool.name"], point.explicit_bounds[0], point.explicit_bounds[-1]) == (
        "search",
        0.01,
        81.92,
    )
    [(labels, point)] = points(receiver, "turntrace.cost")
    assert (labels, point.as_double) == (CALL_LABELS, 0.5)
    [(labels, point)] = points(receiver, "turntrace.tokens")
    assert (labels["turntrace.token.type"], point.as_int) == ("cache_read", 1200)
    assert b"shop" in receiver.raw and b"service.instance.id" in receiver.raw
    assert global_metrics.get_meter_provider() is before


def test_a_failed_call_has_a_duration_and_no_tokens_or_cost(start, receiver):
    metrics = start()
    metrics.record(span(CALL_LABELS | {"langfuse.observation.type": "generation", "error.type": "429"}))
    metrics.flush(60, exiting=False)
    assert [metric.name for metric in receiver.metrics] == ["gen_ai.client.operation.duration"]
    assert points(receiver, "gen_ai.client.operation.duration")[0][0]["error.type"] == "429"


def test_each_destinations_delivery_is_reported(start, receiver):
    metrics = start(lambda: {"langfuse": Delivery(sent=9, spooled=4, dropped=2, failures=1)})
    metrics.flush(60, exiting=False)
    for field, value in {"sent": 9, "spooled": 4, "dropped": 2, "failures": 1}.items():
        [(labels, point)] = points(receiver, f"turntrace.export.{field}")
        assert (labels, point.as_int) == ({"turntrace.destination": "langfuse"}, value)


def test_labels_past_the_cap_are_counted_together(start, receiver, caplog):
    metrics = start()
    for name in ("half an emoji \ud83d", *map(str, range(MAX_LABEL_SETS + 19)), "0"):
        metrics.record(tool(name))
    metrics.flush(60, exiting=False)
    counts = {
        labels.get("gen_ai.tool.name", labels.get("otel.metric.overflow")): point.count
        for labels, point in points(receiver, "gen_ai.execute_tool.duration")
    }
    assert (len(counts), counts[True], counts["0"], counts["half an emoji ?"]) == (
        MAX_LABEL_SETS + 1,
        20,
        2,
        1,
    )
    assert len(warnings(caplog)) == 1


@pytest.mark.parametrize("headers", [{"Authorization": "Bearer ours"}, {}])
def test_only_the_endpoints_own_headers_are_sent(start, receiver, monkeypatch, tmp_path, headers):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-other-vendor=theirs")
    (tmp_path / "netrc").write_text("default login me password mine\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    metrics = start(headers=headers)
    metrics.record(span(CALL))
    metrics.flush(60, exiting=False)
    assert receiver.requests[0].headers.get("authorization") == headers.get("Authorization")
    assert b"theirs" not in receiver.raw


def test_metrics_go_out_at_the_interval_without_a_flush(start, receiver, monkeypatch):
    monkeypatch.setenv("OTEL_METRIC_EXPORT_INTERVAL", "50")
    metrics = start()
    metrics.record(tool("search"))
    receiver.wait_for(lambda: receiver.metrics, 60)
    assert points(receiver, "gen_ai.execute_tool.duration")[0][1].count == 1


def test_a_busy_backend_is_tried_again(start, receiver, caplog):
    receiver.fail(503)
    metrics = start()
    metrics.record(span(CALL))
    metrics.flush(60, exiting=False)
    assert [request.status for request in receiver.requests] == [503, 200]
    assert warnings(caplog) == []


@pytest.mark.parametrize(("status", "setting"), [(401, "THE_KEY"), (302, "THE_URL"), (500, "THE_URL")])
def test_a_refusal_is_said_once_and_the_totals_arrive_later(start, receiver, caplog, status, setting):
    receiver.fail(status, times=2, headers={"location": "/login"})
    metrics = start()
    for _ in range(3):
        metrics.record(span(CALL))
        metrics.flush(60, exiting=False)
    assert warnings(caplog) == [f"turntrace: metrics were not delivered (HTTP {status}); check {setting}"]
    assert points(receiver, "turntrace.cost")[0][1].as_double == 0.75


def test_a_dead_backend_is_said_once(start, caplog):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        metrics = start(url=f"http://127.0.0.1:{closed.getsockname()[1]}/v1/metrics")
        metrics.record(span(CALL))
        metrics.flush(60, exiting=False)
        metrics.flush(60, exiting=True)
    [warning] = warnings(caplog)
    assert "metrics were not delivered (cannot connect" in warning and warning.endswith("check THE_URL")


@pytest.mark.parametrize("threads_can_start", [True, False])
def test_a_flush_returns_while_the_backend_still_hangs(
    start, receiver, caplog, monkeypatch, threads_can_start
):
    def refuse(thread):
        raise RuntimeError("can't create new thread at interpreter shutdown")

    receiver.fail(hang=True, times=None)
    with monkeypatch.context() as patch:
        if not threads_can_start:
            patch.setattr(threading.Thread, "start", refuse)
        metrics = start(timeout=3600)
    metrics.record(span(CALL))
    metrics.flush(0.05, exiting=False)
    metrics.flush(0.05, exiting=True)
    assert receiver.metrics == []
    assert len(warnings(caplog)) == 1


def test_replaced_metrics_send_what_they_hold(start, receiver):
    start().record(span(CALL))
    gc.collect()
    receiver.wait_for(lambda: receiver.metrics, 60)
    assert points(receiver, "turntrace.cost")[0][1].as_double == 0.25


def test_a_traced_program_and_its_forked_child_each_send_their_own_totals(launch, receiver):
    program = """
        import os, turntrace
        turntrace.record_usage(model="private", cost=1.0)
        turntrace.flush()
        if hasattr(os, "fork"):
            if os.fork() == 0:
                turntrace.record_usage(model="private", cost=10.0)
                turntrace.flush()
                os._exit(0)
            os.wait()
        turntrace.record_usage(model="private", cost=2.0)
    """
    result = launch(program, receiver, how="enabled", env={"OTEL_METRICS_EXPORTER": "otlp"})
    totals = {each.sum.data_points[0].as_double for each in receiver.metrics if each.name == "turntrace.cost"}
    assert totals == ({1.0, 10.0, 3.0} if hasattr(os, "fork") else {1.0, 3.0})
    assert "turntrace:" not in result.stderr


@pytest.mark.parametrize("early", ["status", "flush"])
def test_metrics_fix_no_settings_before_the_first_traced_call(launch, receiver, early):
    program = f"""
        import os, turntrace
        turntrace.{early}()
        os.environ["TURNTRACE_SESSION_ID"] = "set-later"
        turntrace.record_usage(model="private", cost=1.0)
    """
    result = launch(program, receiver, how="enabled", env={"OTEL_METRICS_EXPORTER": "otlp"})
    assert receiver.one().attributes["session.id"] == "set-later"
    assert [each.name for each in receiver.metrics].count("turntrace.export.sent") == 1
    assert points(receiver, "turntrace.cost")[0][1].as_double == 1.0
    assert "turntrace:" not in result.stderr
