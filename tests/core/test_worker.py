"""When the worker hands spans on, by a clock that the test moves."""

import time
from types import SimpleNamespace

import pytest

import turntrace
from turntrace.pipeline import worker as module
from turntrace.records import Tool


class Slow:
    """A pipeline whose every hand-over takes `work` seconds."""

    settings = SimpleNamespace(flush_interval=1.0, flush_at=512)
    app = None

    def __init__(self, work):
        self.time, self.work, self.unsealed, self.longest_waits = 0.0, work, [], []

    def process(self, span):
        self.unsealed.append(span.end_ns)

    def has_work(self):
        return False

    def seal_if(self, due):
        if due:
            self.time += self.work
            self.longest_waits += [self.time - oldest for oldest in self.unsealed[:1]]
            self.unsealed = []


@pytest.mark.parametrize("work", [0.01, 0.3])
@pytest.mark.parametrize("gap", [0.05, 0.7, 2.3])
def test_a_span_waits_for_others_but_no_longer_than_the_flush_interval(monkeypatch, work, gap):
    worker, pipeline = module.Worker(), Slow(work)
    arrivals = [0.5 + gap * number for number in range(int(20 / gap))]

    def sleep(timeout):
        until = pipeline.time + timeout + 1e-9
        while arrivals and arrivals[0] <= until:
            pipeline.time = arrivals.pop(0)
            worker.submit(pipeline, Tool(end_ns=pipeline.time))
        pipeline.time = until
        if until > 25:
            worker._wake = None

    monkeypatch.setattr(module, "now", lambda: pipeline.time)
    worker._pipelines, worker._wake = {pipeline: None}, SimpleNamespace(acquire=sleep)
    worker._run()
    assert not pipeline.unsealed
    assert len(pipeline.longest_waits) > 5
    assert 0.9 < min(pipeline.longest_waits) <= max(pipeline.longest_waits) <= 1.0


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
