"""When the worker hands spans on, by a clock that the test moves."""

import time

import pytest

import turntrace
from turntrace.pipeline import schedule as module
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
