import threading

import pytest
from opentelemetry import trace
from opentelemetry.instrumentation.utils import is_instrumentation_enabled
from opentelemetry.sdk.trace.export import SpanExportResult
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from tests.destinations.destinations import flush, span
from turntrace.destinations import exporter
from turntrace.destinations.base import open_destination
from turntrace.model.finished import Delivery, FinishedEvent
from turntrace.settings.load import load_settings


class Exporter(InMemorySpanExporter):
    def __init__(self, behaviour=lambda: None):
        super().__init__()
        self.behaviour, self.flushes = behaviour, 0

    def export(self, spans):
        self.thread, self.traced = threading.current_thread(), is_instrumentation_enabled()
        return self.behaviour() or super().export(spans)

    def force_flush(self, timeout_millis=0):
        self.flushes += 1


def destination_with(target):
    settings = load_settings({"exporters": [target], "service_name": "shop"})
    return open_destination(settings.destinations[0], settings)


def test_an_exporter_gets_real_spans_on_another_thread_and_is_flushed():
    target, attributes = Exporter(), {f"key{number}": ["x"] for number in range(200)}
    events = [FinishedEvent("retry", 5, {"n": 1})]
    given = span("chat", attributes, parent_id=3, kind="client", failed=True, events=events)
    assert flush(destination_with(target), given) == Delivery(sent=1)
    [got] = target.get_finished_spans()
    assert (got.context.span_id, got.parent.span_id, got.kind) == (given.span_id, 3, trace.SpanKind.CLIENT)
    assert (len(got.attributes), got.events[0].name, got.status.is_ok) == (200, "retry", False)
    assert (got.resource.attributes["service.name"], got.instrumentation_scope.name) == ("shop", "turntrace")
    assert '"chat"' in got.to_json()
    assert (target.thread is threading.current_thread(), target.traced, target.flushes) == (False, False, 1)


@pytest.mark.parametrize("behaviour", [lambda: SpanExportResult.FAILURE, lambda: 1 / 0])
def test_a_failing_exporter_is_reported_once(behaviour, caplog):
    destination = destination_with(Exporter(behaviour))
    flush(destination, span())
    result = flush(destination, span())
    assert (result.sent, result.dropped, result.ok, len(caplog.messages)) == (0, 2, False, 1)


def test_a_stuck_exporter_takes_bounded_memory_and_does_not_hold_exit(monkeypatch, impatient):
    monkeypatch.setattr(exporter, "MAX_QUEUE_BYTES", 100_000)
    released = threading.Event()
    destination = destination_with(Exporter(lambda: released.wait() and None))
    result = flush(destination, *(span(attributes={"a": "x" * 10_000}) for _ in range(50)), exiting=True)
    assert result.pending <= 10 and result.pending + result.dropped == 50 and not result.ok
    released.set()
    assert flush(destination).sent == result.pending
