"""A score given after its run reaches each destination, or is counted as dropped."""

import json

from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import turntrace

TRACE = "ab" * 16


def test_otlp_gets_an_evaluation_log(otlp, send_to):
    send_to(otlp)
    turntrace.instrument(privacy="conversations")
    turntrace.score("helpful", True, comment="Clear", trace_id=TRACE, id="vote-1")
    turntrace.score("tone", "warm", trace_id=TRACE, id="vote-2")
    assert turntrace.flush(60)["otlp"].ok
    assert {(log.name, log.trace_id) for log in otlp.logs} == {("gen_ai.evaluation.result", TRACE)}
    assert [log.attributes for log in otlp.logs] == [
        {
            "gen_ai.evaluation.name": "helpful",
            "gen_ai.evaluation.score.value": 1.0,
            "gen_ai.evaluation.explanation": "Clear",
            "turntrace.score_id": "vote-1",
        },
        {
            "gen_ai.evaluation.name": "tone",
            "gen_ai.evaluation.score.label": "warm",
            "turntrace.score_id": "vote-2",
        },
    ]


def test_a_backend_without_logs_loses_it_aloud(otlp, send_to, caplog):
    otlp.fail(404, path="/logs", times=None)
    send_to(otlp)
    turntrace.instrument()
    turntrace.score("helpful", 1, trace_id=TRACE)
    result = turntrace.flush(60)["otlp"]
    assert (result.ok, result.others_dropped) == (False, 1)
    assert "dropped 1 score, as the backend takes no logs" in caplog.text


def test_destinations_for_spans_alone_count_it(otlp, monkeypatch, caplog):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", f"{otlp.url}/spans")
    turntrace.instrument(exporters=[InMemorySpanExporter()])
    turntrace.score("helpful", 1, trace_id=TRACE)
    assert [each.others_dropped for each in turntrace.flush(60).values()] == [1, 1]
    assert len(caplog.messages) == 2


def test_local_shows_the_latest_score_with_an_id(launch):
    def show(*options):
        return launch(["-m", "turntrace", "show", *options], how="untraced").stdout

    launch("import turntrace; turntrace.record_usage('m', cost=0)", how="enabled")
    [span] = json.loads(show("--json"))
    votes = f"""
    import turntrace
    for value in (0.25, 0.75):
        turntrace.score("helpful", value, trace_id={span["trace_id"]!r}, id="vote")
    turntrace.score("of another trace", 1, trace_id={TRACE!r})
    """
    launch(votes, how="enabled")
    assert [line for line in show().splitlines() if "score" in line] == ["score helpful = 0.75"]
    assert "0.75" in show("--json")


def test_a_thumb_changed_from_other_processes_reaches_every_destination(launch, otlp, langfuse):
    def run(program):
        return launch(program, otlp, langfuse, how="enabled", env={"TURNTRACE_KEEP_LOCAL": "true"})

    run("import turntrace; turntrace.record_usage('m', cost=0)")
    trace_id = langfuse.one().trace_id
    for liked in (True, False):
        run(f"import turntrace; turntrace.score('thumb', {liked}, trace_id={trace_id!r}, id='vote')")
    assert [(each["traceId"], each["value"]) for each in langfuse.scores] == [(trace_id, 0)]
    assert [log.attributes["gen_ai.evaluation.score.value"] for log in otlp.logs] == [1, 0]
    shown = launch(["-m", "turntrace", "show"], how="untraced").stdout
    assert [line for line in shown.splitlines() if "score" in line] == ["score thumb = False"]
