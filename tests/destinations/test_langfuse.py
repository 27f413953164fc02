import base64
import hashlib
import json

import pytest

from tests.destinations.destinations import destination_for, flush, settings_for, span, spooled, until
from tests.support import Langfuse
from turntrace.destinations.delivery import maintenance
from turntrace.destinations.delivery.spool import Folder
from turntrace.destinations.langfuse import spans as routing
from turntrace.model.finished import MediaUpload, Score

pytestmark = pytest.mark.usefixtures("quick")
TYPE = "langfuse.observation.type"


def step(**fields):
    return span("step", {TYPE: "span"}, **fields)


def score(name, value, **fields):
    return Score(id=name, time_ns=1_798_884_000_123_456_789, name=name, value=value, **fields)


def routes(server):
    return [f"{each.method} {each.path.removeprefix('/api/public')}" for each in server.requests]


@pytest.mark.parametrize("version", ["4.16.0", "4.59.0"])
def test_scores_reach_both_generations_of_the_api_and_are_safe_to_resend(version):
    with Langfuse(version) as server:
        server.fail(503, stored=True, path="/scores" if version == "4.59.0" else "/ingestion")
        destination = destination_for(server, TURNTRACE_ENVIRONMENT="staging")
        destination.add_score(score("count", 3, trace_id=1, session_id="s"))
        destination.add_score(score("failed", True, trace_id=1, span_id=2))
        destination.add_score(score("mood", "good\ud83d", session_id="s", comment="two\nlines"))
        assert flush(destination).ok
        shared = {"timestamp": "2027-01-02T10:00:00.123Z", "environment": "staging"}
        trace = {"traceId": f"{1:032x}"}
        assert server.scores == [
            shared | trace | {"id": "count", "name": "count", "dataType": "NUMERIC", "value": 3},
            shared
            | trace
            | {"id": "failed", "name": "failed", "dataType": "BOOLEAN", "value": 1}
            | {"observationId": f"{2:016x}"},
            shared
            | {"id": "mood", "name": "mood", "dataType": "CATEGORICAL", "value": "good\ufffd"}
            | {"sessionId": "s", "comment": "two\nlines"},
        ]

        server.requests.clear()
        for number in range(3000):
            destination.add_score(score(f"n{number}", 0.5, trace_id=1, comment="c" * 500))
        assert flush(destination).ok
    assert len(server.scores) == 3003
    assert set(routes(server)) == {"POST /scores" if version == "4.59.0" else "POST /ingestion"}
    assert not server.violations


def test_scores_rejected_in_a_207_are_said_and_not_resent(langfuse, caplog):
    langfuse.fail(207, body=json.dumps({"accepted": 1, "rejected": 1, "errors": []}).encode(), path="/scores")
    destination = destination_for(langfuse)
    destination.add_score(score("a", 1, trace_id=1))
    destination.add_score(score("b", 1, trace_id=1))
    result = flush(destination)
    assert "rejected 1 of 2 scores" in result.error and result.others_dropped == 1
    assert (routes(langfuse), len(caplog.messages)) == (["GET /health", "POST /scores"], 1)


def test_large_spans_stay_under_the_request_limit(langfuse):
    large = [span("step", {TYPE: "span", "langfuse.observation.input": "語" * 300_000}) for _ in range(12)]
    assert flush(destination_for(langfuse), *large).sent == 12
    assert {each.status for each in langfuse.requests if each.method == "POST"} == {200}


def test_langfuse_is_sent_gzip_unless_it_is_on_this_machine(langfuse):
    def compression(url):
        return settings_for(langfuse, LANGFUSE_BASE_URL=url).destinations[0].traces.compression

    assert (compression("https://langfuse.example"), compression("http://localhost:3000")) == ("gzip", "none")


def test_an_image_is_uploaded_once_and_outlasts_a_storage_outage(langfuse):
    image = MediaUpload(field="input", mime_type="image/png", data=bytes(range(256)) * 500)
    destination, first = destination_for(langfuse), step(media=[image])
    langfuse.fail(503, path="/media", times=None)
    result = flush(destination, first)
    assert (result.sent, result.ok) == (1, False)
    assert maintenance.summarize(settings_for(langfuse))[0].media == 1

    langfuse.faults[:] = []
    langfuse.fail(403, path=media_id(image.data))
    until(lambda: flush(destination).ok)
    assert flush(destination, step(media=[image])).ok
    [stored] = langfuse.media.values()
    assert (stored["bytes"], stored["report"]["uploadHttpStatus"]) == (image.data, 200)
    assert (stored["traceId"], stored["observationId"]) == (f"{first.trace_id:032x}", f"{first.span_id:016x}")
    uploads = [each for each in langfuse.requests if each.method == "PUT"]
    assert [each.status for each in uploads] == [403, 200]
    assert not [name for each in uploads for name in each.headers if "auth" in name or "langfuse" in name]


def media_id(data):
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode()[:22]


def trace():
    run = span(
        "invoke_agent shop",
        {TYPE: "agent", "session.id": "s", "user.id": "u", "langfuse.trace.tags": ["t"]}
        | {"langfuse.trace.metadata.team": "a", "langfuse.observation.input": "Hello"},
    )
    generation = span(
        "chat m",
        {
            TYPE: "generation",
            "gen_ai.request.model": "m",
            "gen_ai.request.temperature": 0.5,
            "langfuse.observation.usage_details": '{"input":3,"output":4}',
            "langfuse.observation.cost_details": '{"total":0.25}',
            "langfuse.observation.output": '{"role":"assistant","content":"Hi"}',
        },
        trace_id=run.trace_id,
        parent_id=run.span_id,
        failed=True,
        status_message="Timeout",
    )
    return run, generation


def test_a_server_without_the_otlp_route_gets_legacy_events():
    run, generation = trace()
    with Langfuse("3.10.0", "legacy") as server:
        server.fail(404, path="/otel/v1/traces", times=None)
        destination = destination_for(server)
        assert flush(destination, run, generation).sent == 2
        assert flush(destination, step()).sent == 3
    assert routes(server) == ["POST /otel/v1/traces", "GET /traces", "POST /ingestion", "POST /ingestion"]
    assert [each["type"] for each in server.ingested[:3]] == [
        "trace-create",
        "span-create",
        "generation-create",
    ]
    whole, _, call = (each["body"] for each in server.ingested[:3])
    wanted = {"sessionId": "s", "userId": "u", "tags": ["t"], "metadata": {"team": "a"}, "input": "Hello"}
    assert whole.items() >= wanted.items()
    wanted = {
        "traceId": whole["id"],
        "parentObservationId": f"{run.span_id:016x}",
        "model": "m",
        "modelParameters": {"temperature": 0.5},
        "usageDetails": {"input": 3, "output": 4},
        "costDetails": {"total": 0.25},
        "output": {"role": "assistant", "content": "Hi"},
        "level": "ERROR",
        "statusMessage": "Timeout",
    }
    assert call.items() >= wanted.items()
    assert not server.violations


def test_legacy_requests_stay_under_4_mb_though_json_outgrows_protobuf():
    with Langfuse("3.10.0", "legacy") as server:
        server.fail(404, path="/otel/v1/traces", times=None)
        large = [span("step", {"langfuse.observation.input": "\x01" * 100_000}) for _ in range(8)]
        assert flush(destination_for(server), *large).sent == 8
    assert max(len(each.body) for each in server.requests) < 4_000_000


def test_an_events_only_server_never_gets_legacy_events(langfuse):
    langfuse.fail(404, path="/otel/v1/traces", times=None)
    result = flush(destination_for(langfuse), step(), exiting=True)
    assert result.spooled == 1 and "LANGFUSE_BASE_URL" in result.error
    assert "POST /ingestion" not in routes(langfuse)


@pytest.mark.parametrize("host", ["cloud.langfuse.com", "US.cloud.langfuse.com.", "langfuse.company.example"])
def test_langfuse_cloud_is_known_to_take_otlp(host, tmp_path):
    way = routing.Route(f"https://{host}", Folder(tmp_path)).way
    assert way == ("otlp" if "cloud" in host else None)


def test_once_a_trace_shows_up_nothing_is_checked_or_copied_again():
    with Langfuse("3.100.0", "legacy") as server:
        server.fail(404, path=f"{77:032x}")
        assert flush(destination_for(server), step(trace_id=77), exiting=True).ok
        assert "POST /ingestion" not in routes(server)
        settings = settings_for(server)
        assert not spooled(settings, "*/0*")
    folder = Folder(next((settings.directory / "spool" / "v1").glob("*.spans")))
    assert routing.Route(server.url, folder).way == "otlp"


@pytest.mark.parametrize("exiting", [False, True])
def test_a_trace_that_never_shows_up_is_sent_again_as_legacy_events(monkeypatch, exiting):
    monkeypatch.setattr(routing, "MAX_EXIT_WAIT_SECONDS" if exiting else "MAX_WAIT_SECONDS", 0.1)
    with Langfuse("3.30.0", "legacy") as server:
        server.fail(200, path="/otel/v1/traces", times=None)
        destination = destination_for(server)
        assert flush(destination, *trace(), exiting=exiting).ok
        if not exiting:
            server.wait_for(lambda: server.ingested)
        assert len(server.ingested) == 3
        assert flush(destination, step()).sent == 3
    assert routes(server).count("POST /otel/v1/traces") == 1
    assert bool(spooled(settings_for(server), "*/route")) is not exiting


def test_a_server_that_is_upgraded_to_events_only_gets_otlp_again():
    with Langfuse("3.10.0", "legacy") as server:
        server.fail(404, path="/otel/v1/traces")
        destination = destination_for(server)
        flush(destination, step())
        server.write_mode = "events_only"
        result = flush(destination, step())
    assert (result.sent, result.dropped, len(server.spans)) == (2, 0, 1)
