"""When the worker hands spans on, by a clock that the test moves."""

from types import SimpleNamespace

import pytest

from turntrace.pipeline import worker as module


class Idle:
    """A pipeline whose every hand-over takes `work` seconds."""

    settings = SimpleNamespace(flush_interval=1.0)

    def __init__(self, work):
        self.time, self.work, self.rounds = 0.0, work, []

    def seal_if(self, due):
        if due:
            self.rounds.append((self.time, self.time + self.work))
            self.time += self.work


@pytest.mark.parametrize("work", [0.01, 0.3])
@pytest.mark.parametrize("woken_after", [0.7, 5.0])
def test_no_span_waits_longer_than_the_flush_interval(monkeypatch, work, woken_after):
    worker, pipeline = module.Worker(), Idle(work)

    def sleep(timeout):
        pipeline.time += min(timeout, woken_after) + 1e-9
        if pipeline.time > 20:
            worker._wake = None

    monkeypatch.setattr(module, "now", lambda: pipeline.time)
    worker._pipelines, worker._wake = {pipeline: None}, SimpleNamespace(acquire=sleep)
    worker._run()
    waits = [
        done - began for (began, _), (_, done) in zip(pipeline.rounds, pipeline.rounds[1:], strict=False)
    ]
    assert 0.8 < min(waits) <= max(waits) <= 1.0
