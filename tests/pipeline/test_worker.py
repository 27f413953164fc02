"""When the worker hands spans on, by a clock that the test moves."""

import itertools
import pkgutil
import threading
import time

import pytest

import turntrace
from turntrace.pipeline import schedule as module
from turntrace.pipeline import worker as worker_module
from turntrace.pipeline.stages import Stages
from turntrace.pipeline.worker import worker


@pytest.mark.parametrize("work", [0.01, 0.3])
@pytest.mark.parametrize("gap", [0.05, 0.7, 2.3])
def test_a_span_waits_for_others_but_no_longer_than_the_interval(monkeypatch, work, gap):
    clock, schedule, waits = 0.0, module.Schedule(), []
    monkeypatch.setattr(module, "now", lambda: clock)
    arrivals = [0.5 + gap * number for number in range(int(20 / gap))]
    while clock < 25:
        clock += max(0, schedule.seconds_left(1.0)) + 1e-9
        while arrivals and arrivals[0] <= clock:
            arrived = arrivals.pop(0)
            schedule.oldest = schedule.oldest or arrived
        oldest = schedule.oldest
        if schedule.seconds_left(1.0) <= 0 and schedule.begin_interval():
            clock += work
            schedule.note_batch()
            waits += [clock - oldest] if oldest else []
    assert schedule.oldest is None
    assert len(waits) > 5
    assert waits == pytest.approx([1.0] * len(waits))


def test_a_flush_with_no_timeout_waits_for_a_pipeline_that_the_worker_has_not_met(monkeypatch):
    timeouts = []
    with turntrace.capture(shutdown_timeout=77):
        monkeypatch.setattr(worker, "_flush", lambda timeout, reason: timeouts.append(timeout) or {})
        turntrace.flush()
    assert max(timeouts) >= 77


def test_a_flush_that_runs_out_of_time_says_so_and_the_rest_still_arrives(ask, otlp, send_to):
    def slowly(record):
        time.sleep(0.05)
        return record

    send_to(otlp)
    turntrace.instrument(redact=slowly, flush_interval=600)
    for _ in range(5):
        ask()
    assert not turntrace.flush(0.01)["otlp"].ok
    otlp.wait_for(lambda: len(otlp.spans) == 5)


@pytest.mark.internal_errors
@pytest.mark.parametrize(
    ("target", "exported"),
    [
        ("pipeline.generations.finish", 2),
        ("pipeline.describe.Describer.describe", 2),
        ("accounting.accountant.Accountant.add_to", 3),
        ("findings.inspector.Inspector.inspect", 3),
        ("privacy.gate.Gate.release", 2),
        ("destinations.base.Destination.on_end", 2),
    ],
)
def test_a_fault_in_a_stage_costs_only_the_record_at_hand(ask, otlp, send_to, monkeypatch, target, exported):
    real, turns = pkgutil.resolve_name(f"turntrace.{target}"), itertools.count()
    monkeypatch.setattr(f"turntrace.{target}", lambda *given: 1 / 0 if next(turns) == 1 else real(*given))
    send_to(otlp)
    turntrace.instrument(flush_interval=600)
    with worker.turn():  # So that they make one batch.
        for _ in range(3):
            ask()
    turntrace.flush()
    assert len(otlp.spans) == exported


def test_a_key_that_is_learnt_later_is_masked_in_labels_that_were_cached(ask, otlp, send_to, monkeypatch):
    key = "plain-words-with-no-shape"
    send_to(otlp)
    turntrace.instrument(release=key, user_id=key)
    ask()
    turntrace.flush()
    monkeypatch.setenv("LATE_API_KEY", key)
    ask()
    turntrace.flush()
    assert [key in str(span.attributes) for span in otlp.spans] == [True, False]


def test_a_score_does_not_overtake_the_spans_of_its_batch(ask):
    with turntrace.capture() as captured, worker.turn():
        ask()
        turntrace.score("good", True, trace_id="ab" * 16)
        ask()
    assert [type(item).__name__ for item in captured._read()] == ["FinishedSpan", "Score", "FinishedSpan"]


@pytest.mark.parametrize(
    "result", ["x " * 5000, {"rows": [{"text": "x " * 50}] * 40}], ids=["text", "nested"]
)
def test_tools_content_counts_against_the_queues_bound(otlp, send_to, monkeypatch, result):
    monkeypatch.setattr(worker_module, "MAX_QUEUE_BYTES", 40_000)
    send_to(otlp)
    turntrace.instrument(privacy="full-debug", flush_interval=600)
    look, queued = turntrace.tool(lambda: result), []
    for _ in range(30):
        look()
        queued.append(len(worker._queue))
    assert max(queued) <= 8
    turntrace.flush()
    assert len(otlp.spans) == 30


def test_new_settings_lose_nothing_that_the_worker_is_in_the_middle_of(ask, otlp, send_to, monkeypatch):
    busy, replaced, read = threading.Event(), threading.Event(), Stages.read

    def held_up(stages, item):
        busy.set()
        assert replaced.wait(30)
        read(stages, item)

    monkeypatch.setattr(Stages, "read", held_up)
    send_to(otlp)
    turntrace.instrument(release="old", flush_interval=600)
    ask()
    worker.wake()
    assert busy.wait(30)
    turntrace.instrument(release="new")
    ask()
    replaced.set()
    turntrace.flush()
    assert len(otlp.roots) == 2
