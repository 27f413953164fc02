import signal

from benchmarks import chaos


def test_every_span_arrives_through_a_flapping_backend_and_restarts(tmp_path):
    result = chaos.run(tmp_path, spans=3000, workers=2, rate=1000, lifetime=700, warm=True)
    assert result.finished == 3000 and result.restarts > 0
    assert (result.missing, result.unexplained_duplicates) == (0, 0)


def test_a_kill_while_the_backend_is_down_loses_nothing_that_was_spooled(launch, otlp):
    otlp.fail(hang=True, status=503)
    program = "import sys, turntrace; turntrace.record_usage('m', cost=0); sys.stdin.read()"
    process = launch.start(program, otlp, how="enabled")
    otlp.wait_for(lambda: otlp.requests)
    process.kill()
    launch.finish(process, status=-signal.SIGKILL)
    launch(["-c", chaos.DRAIN], otlp, how="untraced")
    assert [span.name for span in otlp.spans] == ["chat m"]
