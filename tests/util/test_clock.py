"""A step of the wall clock moves later traces, and changes no duration."""

import time

import pytest

from tests.support.records import inside
from turntrace.model.calls import Reply, Request
from turntrace.records import Generation, Run
from turntrace.util.clock import now_ns

HOUR_NS = 3600 * 10**9


@pytest.mark.parametrize("step_ns", [-HOUR_NS, HOUR_NS])
def test_a_step_in_the_middle_of_a_run(captured, monkeypatch, step_ns):
    wall_ns = time.time_ns
    with inside(Run(name="during")), inside(Generation(request=Request(stream=True), reply=Reply())) as call:
        monkeypatch.setattr(time, "time_ns", lambda: wall_ns() + step_ns)
        call.reply.first_content_ns = now_ns()
    with inside(Run(name="after")):
        pass
    spans = {span.name: span for span in captured.spans}
    during, chat, after = spans["invoke_agent during"], spans["chat"], spans["invoke_agent after"]
    assert during.start_ns <= chat.start_ns < chat.end_ns <= during.end_ns
    assert 0 < chat.attributes["turntrace.time_to_first_token"] <= (chat.end_ns - chat.start_ns) / 1e9
    assert round((during.end_ns - during.start_ns) / HOUR_NS) == 0
    assert round((after.start_ns - during.end_ns) / step_ns) == 1
