"""gevent or eventlet patches the standard library after the first traced call."""

import pytest

PROGRAM = """
import turntrace
turntrace.record_usage("before", cost=0)
turntrace.flush(60)
{patch}
import threading, time

def work():
    turntrace.record_usage("after", cost=0)
    time.sleep(0.01)

workers = [threading.Thread(target=work) for _ in range(20)]
for worker in workers:
    worker.start()
for worker in workers:
    worker.join()
turntrace.score("good", 1, trace_id="ab" * 16)
print({{name: (each.ok, each.sent) for name, each in sorted(turntrace.flush(60).items())}})
work()
"""


@pytest.mark.parametrize(
    "patch", ["import eventlet; eventlet.monkey_patch()", "from gevent import monkey; monkey.patch_all()"]
)
def test_everything_is_delivered_after_a_late_patch(launch, otlp, langfuse, patch):
    env = {"OTEL_METRICS_EXPORTER": "otlp"}
    run = launch(PROGRAM.format(patch=patch), otlp, langfuse, how="enabled", env=env)
    assert run.stdout == "{'langfuse': (True, 21), 'otlp': (True, 21)}\n"
    assert (len(otlp.spans), len(langfuse.spans), len(langfuse.scores)) == (22, 22, 1)
    assert "turntrace:" not in run.stderr
