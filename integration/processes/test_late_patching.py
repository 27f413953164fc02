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

DURING_AN_IMPORT = """
import sys, threading, turntrace
from time import sleep
import {package}

importing = threading.Event()

def linger(event, arguments):
    if event == "import" and arguments[0] == "turntrace.otlp.resource":
        importing.set()
        sleep(1)

sys.addaudithook(linger)
turntrace.record_usage("before", cost=0)
importing.wait()
{patch}
turntrace.record_usage("after", cost=0)
print(turntrace.flush(60)["local"].sent)
"""
PATCHES = {"eventlet": "eventlet.monkey_patch()", "gevent.monkey": "gevent.monkey.patch_all()"}


@pytest.mark.parametrize(("package", "patch"), PATCHES.items())
def test_a_patch_waits_for_the_worker_s_imports(launch, package, patch):
    run = launch(DURING_AN_IMPORT.format(package=package, patch=patch), how="enabled")
    assert run.stdout == "2\n" and "internal error" not in run.stderr


def test_gevent_s_threads_need_import_nothing_for_a_hub_after_a_late_patch(launch):
    program = """
        import sys, turntrace
        turntrace.record_usage("before", cost=0)
        turntrace.flush(60)
        import gevent.monkey
        gevent.monkey.patch_all()
        before = set(sys.modules)
        gevent.get_hub().resolver
        print({name for name in list(sys.modules) if name.startswith(("gevent", "pprint"))} - before)
    """
    assert launch(program, how="enabled").stdout == "set()\n"


@pytest.mark.parametrize("patch", [f"import {package}; {patch}" for package, patch in PATCHES.items()])
def test_everything_is_delivered_after_a_late_patch(launch, otlp, langfuse, patch):
    env = {"OTEL_METRICS_EXPORTER": "otlp"}
    run = launch(PROGRAM.format(patch=patch), otlp, langfuse, how="enabled", env=env)
    assert run.stdout == "{'langfuse': (True, 21), 'otlp': (True, 21)}\n"
    assert (len(otlp.spans), len(langfuse.spans), len(langfuse.scores)) == (22, 22, 1)
    assert "turntrace:" not in run.stderr


def test_a_first_connection_at_exit_needs_no_thread_of_gevent_s(launch, otlp):
    program = """
        from gevent import monkey; monkey.patch_all()
        import turntrace
        turntrace.record_usage("last", cost=0)
    """
    assert launch(program, otlp, how="enabled").stderr == "" and otlp.one().name == "chat last"
