"""What a real Langfuse 4.16 does with our data, as the stand-in repeats it."""

import json
import threading
import time

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

import turntrace
from tests.destinations.destinations import destination_for, flush, settings_for, spooled
from tests.destinations.test_langfuse import routes, score, step, trace
from tests.support import Langfuse
from turntrace.adapter import AS_LABELLED, end, log_event, start
from turntrace.checks.trial import probe
from turntrace.destinations.delivery.client import Client
from turntrace.destinations.delivery.spool import folders_of
from turntrace.destinations.langfuse import events
from turntrace.destinations.langfuse import spans as routing
from turntrace.model.calls import Reply, Request
from turntrace.model.finished import FinishedEvent, FlushReason
from turntrace.model.messages import Message, Prompt, Text
from turntrace.records import Generation, Identity, Run
from turntrace.settings import endpoints

pytestmark = pytest.mark.usefixtures("quick")


@pytest.fixture
def observed(langfuse, send_to):
    """Traces to the stand-in. Gives a function that flushes, and returns its observations by name."""
    send_to(langfuse)

    def read():
        assert turntrace.flush(60)["langfuse"].ok
        return {each["name"]: each for each in langfuse.observations}

    return read


@pytest.mark.parametrize("remembered", [None, "legacy"])
def test_version_4_with_a_slow_worker_gets_no_second_copy(monkeypatch, remembered):
    monkeypatch.setattr(routing, "MAX_EXIT_WAIT_SECONDS", 0)
    with Langfuse("4.16.0", "dual") as server:
        server.worker_paused = True
        settings = settings_for(server)
        folder = folders_of(settings.destinations[0], settings.directory)["spans"]
        folder.path.mkdir(parents=True)
        folder.note("route", remembered)
        assert flush(destination_for(server), *trace(), exiting=True).ok
    assert (len(server.spans), server.ingested, spooled(settings, "*/0*")) == (2, [], [])


def test_version_4_without_the_otlp_route_still_gets_legacy_events_in_requests_of_the_size_asked_for():
    with Langfuse("4.16.0", "dual") as server:
        server.fail(404, path="/otel/v1/traces", times=None)
        destination = destination_for(server, PI_LANGFUSE_MAX_INGESTION_BATCH_BYTES="2000")
        assert flush(destination, *(step() for _ in range(20))).sent == 20
    assert len(server.ingested) == 40
    assert max(len(each.body) for each in server.requests if each.path.endswith("/ingestion")) <= 2000


def test_no_copies_are_kept_past_the_fallbacks_limit(monkeypatch, caplog):
    monkeypatch.setattr(routing, "MAX_EXIT_WAIT_SECONDS", 0)
    with Langfuse("3.30.0", "legacy") as server:
        server.worker_paused = True
        flush(destination_for(server, PI_LANGFUSE_MAX_FALLBACK_TOTAL_BYTES="10"), *trace(), exiting=True)
    assert not server.ingested and "PI_LANGFUSE_MAX_FALLBACK_TOTAL_BYTES" in caplog.text


def test_a_late_answer_is_awaited_past_the_timeout_and_past_silence_at_exit(langfuse, impatient):
    answer = threading.Event()
    langfuse.fail(hang=answer, path="/traces")
    destination = destination_for(langfuse, LANGFUSE_TIMEOUT="1")
    destination.add(step())
    destination.seal(FlushReason.EXIT)
    langfuse.wait_for(lambda: langfuse.requests)
    threading.Timer(1.5, answer.set).start()
    result = destination.wait(60, FlushReason.EXIT)
    assert (result.sent, result.failures, len(langfuse.spans)) == (1, 0, 1)


def test_exit_waits_until_a_late_answer_is_recorded(langfuse, impatient, monkeypatch):
    request = Client.request

    def then_stall(*args, **kwargs):
        response = request(*args, **kwargs)
        time.sleep(0.8)  # As when the sender's thread is not scheduled.
        return response

    monkeypatch.setattr(Client, "request", then_stall)
    result = flush(destination_for(langfuse), step(), exiting=True)
    assert (result.sent, result.spooled) == (1, 0)


def test_a_batch_that_is_never_answered_is_kept_and_retried(langfuse, monkeypatch):
    monkeypatch.setattr(endpoints, "LANGFUSE_ANSWER_SECONDS", 0.1)
    langfuse.fail(500, hang=True, path="/traces")
    result = flush(destination_for(langfuse, LANGFUSE_TIMEOUT="1"), step())
    assert (result.sent, result.failures, len(langfuse.spans)) == (1, 1, 1)


def test_the_exit_limit_ends_the_wait_for_an_answer(langfuse):
    langfuse.fail(hang=True, times=None)
    assert flush(destination_for(langfuse), step(), timeout=0.2, exiting=True).spooled == 1


@pytest.mark.parametrize("privacy", ["metadata-only", "prompts-only", "full-debug"])
@pytest.mark.parametrize("outcome", ["ok", "error"])
def test_a_call_without_usage_gets_none_invented(observed, privacy, outcome):
    turntrace.instrument(privacy=privacy)
    request = Request(model="gpt-4o", prompt=Prompt.of([Message("user", [Text("What is the weather?")])]))
    end(start(Generation(request=request, reply=Reply(complete=True), outcome=outcome)))
    call = observed()["chat gpt-4o"]
    assert (call["usageDetails"], call["costDetails"]) == ({"total": 0}, {})


@pytest.mark.parametrize("privacy", ["metadata-only", "prompts-only"])
def test_steering_is_an_observation_and_other_events_are_metadata(observed, privacy):
    turntrace.instrument(privacy=privacy)
    log_event("model_switch", {"model": "b"}, span=None, session_id="s")
    log_event("model_switch", {"model": "c"}, span=None, session_id="another")
    run = start(Run(name="pi", ids=Identity(session_id="s"), origin=AS_LABELLED))
    for name in ("steering", "follow_up"):
        log_event(name, span=run, content={"inputs": {"input": "Be brief"}})
    log_event("retry", {"attempt": 1}, span=run)
    end(run)
    found = observed()
    root = found.pop("invoke_agent pi")
    said = "Be brief" if privacy == "prompts-only" else None
    assert [
        (e["name"], e["type"], e["parentObservationId"], e["sessionId"], e["input"]) for e in found.values()
    ] == [(name, "EVENT", root["id"], "s", said) for name in ("steering", "follow_up")]
    assert len({root["id"], *(each["id"] for each in found.values())}) == 3
    assert [each | {"time": 0} for each in json.loads(root["metadata"]["events"])] == [
        {"name": "model_switch", "time": 0, "model": "b"},
        {"name": "retry", "time": 0, "attempt": 1},
    ]


def test_an_event_between_two_prompts_goes_on_the_second(observed):
    turntrace.instrument(flush_interval=600)
    end(start(Run(name="first", ids=Identity(session_id="s"))))
    log_event("model_switch", {"model": "b"}, span=None, session_id="s")
    end(start(Run(name="second", ids=Identity(session_id="s"))))
    has_events = {name: "events" in root["metadata"] for name, root in observed().items()}
    assert has_events == {"invoke_agent first": False, "invoke_agent second": True}


def test_a_long_list_of_events_ends_in_counts():
    [summed] = events.observations_of(step(events=[FinishedEvent("retry", 1, {"why": "\ud83d"})] * 1000), [])
    rows = json.loads(summed.attributes["langfuse.observation.metadata.events"])
    assert (len(rows), rows[-1]) == (51, {"name": "retry", "more": 950})


def test_cancelled_and_incomplete_are_warnings(observed):
    turntrace.instrument()
    for outcome in ("ok", "paused", "cancelled", "error"):
        end(start(Run(name=outcome, outcome=outcome)))
    end(start(Run(name="incomplete", outcome="incomplete", terminated_by="shutdown")))
    assert [(each["level"], each["statusMessage"]) for each in observed().values()] == [
        ("DEFAULT", ""),
        ("DEFAULT", ""),
        ("WARNING", "cancelled"),
        ("ERROR", "_OTHER"),
        ("WARNING", "incomplete: shutdown"),
    ]


@pytest.mark.parametrize("privacy", ["metadata-only", "conversations"])
def test_the_root_says_why_it_has_no_content_and_the_apps_metadata_erases_nothing(observed, privacy):
    turntrace.instrument(privacy=privacy)
    with turntrace.context(metadata={"attributes": "red", "content": "news"}):
        run = start(Run(name="outer"))
        end(start(Run(name="inner"), run))
        end(run)
    found = observed()
    inner, outer = (found[f"invoke_agent {name}"]["metadata"] for name in ("inner", "outer"))
    assert ("TURNTRACE_PRIVACY" in outer.get("content", "")) == (privacy == "metadata-only")
    assert "content" not in inner and outer["attributes"]["turntrace.outcome"] == "ok"
    assert (outer["app_attributes"], outer["app_content"]) == ("red", "news")


@pytest.mark.parametrize("version", ["4.16.0", "4.59.0"])
def test_scores_get_through_when_reads_have_used_up_the_rate_limit(version):
    with Langfuse(version) as server:
        server.reads_limited = True
        destination = destination_for(server)
        for value in (True, False):
            destination.add_score(score("thumb", value, trace_id=1))
        assert flush(destination).ok
    assert [each["value"] for each in server.scores] == [0]
    assert ("POST /scores" in routes(server)) == (version == "4.59.0")


def test_a_score_without_a_name_is_refused_here(observed, langfuse, caplog):
    turntrace.instrument()
    for name in ("", " ", None):
        turntrace.score(name, 1, trace_id="ab" * 16)
    assert not observed() and not langfuse.requests and "needs a name" in caplog.text


def test_a_spent_quota_is_not_blamed_on_the_keys(langfuse):
    langfuse.quota_spent = True
    result = flush(destination_for(langfuse), step())
    assert result.spooled == 1 and "quota" in result.error and "LANGFUSE_SECRET_KEY" not in result.error


def test_the_sdks_own_variables_are_honoured(langfuse, caplog):
    langfuse.traces_path = "/gateway/traces"
    env = {
        "LANGFUSE_OTEL_TRACES_EXPORT_PATH": "/gateway/traces",
        "LANGFUSE_OTEL_COMPRESSION": " GZIP",
        "LANGFUSE_MEDIA_UPLOAD_ENABLED": "False",
        "TURNTRACE_CAPTURE_MEDIA": "true",
        "LANGFUSE_MEDIA_UPLOAD_THREAD_COUNT": "2",
        "LANGFUSE_OTEL_MAX_BATCH_SIZE_BYTES": "5000000",
    }
    destination = destination_for(langfuse, **env)
    assert flush(destination, step()).ok and "media" not in destination.settings.capture
    first = langfuse.requests[0]
    assert (first.path, first.headers["content-encoding"], caplog.messages) == ("/gateway/traces", "gzip", [])


@pytest.mark.parametrize("form", ["protobuf", "json"])
def test_the_reason_in_a_partial_success_is_shown_without_keys(langfuse, caplog, form):
    reason = f"too old\x1b[2J for {langfuse.secret_key} " + "x" * 1000
    body = ExportTraceServiceResponse(partial_success={"rejected_spans": 1, "error_message": reason})
    stated = json.dumps({"partialSuccess": {"rejectedSpans": "1", "errorMessage": reason}}).encode()
    body = stated if form == "json" else body.SerializeToString()
    langfuse.fail(200, body=body, headers={"content-type": f"application/{form}"})
    assert flush(destination_for(langfuse), step(), step()).dropped == 1
    [line] = caplog.messages
    assert "too old\\x1b[2J for [REDACTED]" in line and len(line) < 400


@pytest.mark.parametrize("mode", ["legacy", "dual", "events_only"])
def test_the_check_reads_its_trace_back_in_every_write_mode(send_to, mode):
    with Langfuse("4.16.0", mode) as server:
        send_to(server)
        server.fail(429, headers={"retry-after": "0.3"}, path="/observations")
        assert [each.verdict for each in probe(60)] == ["ok"]


def test_the_check_names_a_rate_limit_and_keeps_to_it(langfuse, send_to):
    send_to(langfuse)
    langfuse.fail(429, headers={"retry-after": "59"}, path="/observations", times=None)
    [result] = probe(30)
    assert result.detail.startswith("rate limited") and "59 s" in result.detail
    assert routes(langfuse).count("GET /v2/observations") == 1
