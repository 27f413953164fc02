"""A slow `redact` function holds up nothing of the app's, and what it costs is counted."""

import threading

import pytest

import turntrace
from tests.support.records import inside
from turntrace.model.finished import FlushReason
from turntrace.pipeline import redaction, worker
from turntrace.records import Tool


@pytest.fixture
def stuck(otlp, send_to, monkeypatch):
    """Traces with a function that waits for `release`, in an app that always outruns the worker."""
    release = threading.Event()
    release.threads = set()

    def redact(record):
        release.threads.add(threading.current_thread())
        assert release.wait(60)
        return record | {"name": "seen"}

    monkeypatch.setattr(worker, "MAX_QUEUE_BYTES", 0)
    send_to(otlp)
    turntrace.instrument(redact=redact, privacy="full-debug", destinations="otlp")
    yield release
    release.set()


def use_tools(count):
    for _ in range(count):
        with inside(Tool(name="read", input="words " * 2000)):
            pass


def test_content_is_dropped_first_and_then_spans(stuck, otlp, monkeypatch):
    monkeypatch.setattr(redaction, "MAX_BYTES_WITH_CONTENT", 20_000)
    monkeypatch.setattr(redaction, "MAX_QUEUE_BYTES", 34_000)
    use_tools(8)
    assert not turntrace.status().destinations["otlp"].ok
    stuck.set()
    result = turntrace.flush()["otlp"]
    assert (result.ok, result.sent, result.content_dropped, result.dropped) == (False, 5, 3, 3)
    assert result.error == "lost data since the last flush: 6 dropped"
    assert turntrace.flush()["otlp"].ok
    assert [span.name for span in otlp.spans] == ["seen"] * 5
    assert ["words" in repr(span.attributes) for span in otlp.spans] == [True] * 2 + [False] * 3
    assert ["turntrace.content.dropped" in span.attributes for span in otlp.spans] == [False] * 2 + [True] * 3
    assert threading.current_thread() not in stuck.threads


def test_exit_keeps_its_limit_and_sends_nothing_unseen(stuck, otlp, caplog):
    use_tools(3)
    assert worker.worker.flush(0.5, FlushReason.EXIT)["otlp"].dropped == 3
    assert not otlp.spans
    assert "cannot keep up" in caplog.text
