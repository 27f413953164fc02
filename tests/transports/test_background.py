"""A background response's usage is counted exactly once."""

import os
import uuid

import pytest

import turntrace
from tests.transports.checks import generations, tokens
from tests.transports.clients import resource_for
from tests.transports.server import STALL, Answer, plain
from tests.wire.samples import RESPONSES, SSE
from turntrace.pipeline import background

COUNTED = (30, 60, 10, 20)


@pytest.fixture
def done():
    return RESPONSES.body | {"id": f"resp_{uuid.uuid4().hex}", "background": True}


def waiting(done):
    return done | {"status": "queued", "usage": None, "output": []}


def stream_of(done):
    opening, last = {"type": "response.created", "response": waiting(done)}, RESPONSES.events[-1]
    return RESPONSES.chunks([opening, last | {"response": done}])


def test_the_first_fetch_that_sees_the_end_has_the_usage(server, captured, done):
    server.will(*map(plain, [waiting(done), waiting(done), done, done]))
    responses = resource_for(RESPONSES, server)
    started = responses.create(**RESPONSES.request, background=True)
    for _ in range(3):
        responses.retrieve(started.id)
    start, result = generations(captured.spans)
    assert (tokens(start), start.attributes["turntrace.usage.missing"]) == (None, "background")
    assert (tokens(result), result.name) == (COUNTED, "chat gpt-4o")


def test_a_stream_read_to_its_end_leaves_nothing_to_a_fetch(server, captured, done):
    server.will(Answer(stream_of(done), SSE), plain(done))
    responses = resource_for(RESPONSES, server)
    list(responses.create(**RESPONSES.request, background=True, stream=True))
    responses.retrieve(done["id"])
    assert [*map(tokens, generations(captured.spans))] == [COUNTED]


@pytest.mark.parametrize("rest", [STALL, None], ids=["left-open", "read-later"])
def test_a_fetch_may_overtake_the_stream(server, captured, done, rest):
    opening, last = stream_of(done)
    server.will(Answer([opening, rest or last], SSE), Answer([opening, last], SSE))
    responses = resource_for(RESPONSES, server)
    with responses.create(**RESPONSES.request, background=True, stream=True) as stream:
        list(responses.retrieve(next(stream).response.id, stream=True))
        if rest is None:
            list(stream)
    assert [*filter(None, map(tokens, generations(captured.spans)))] == [COUNTED]


def test_fetching_an_old_response_counts_nothing(server, captured, done):
    server.will(plain(done))
    resource_for(RESPONSES, server).retrieve(done["id"])
    assert captured.spans == []


def test_one_of_several_other_processes_counts_it(server, done, launch, otlp):
    server.will(*map(plain, [waiting(done), done, done, done]))
    with turntrace.capture(dir=launch.directory) as captured:
        responses = resource_for(RESPONSES, server)
        responses.create(**RESPONSES.request, background=True)
        assert len(captured.spans) == 1
        url = f"{server.url}/v1/responses/{done['id']}"
        fetch = ["-c", f"import urllib3; urllib3.PoolManager().request('GET', '{url}')"]
        for process in [launch.start(fetch, otlp, how="enabled") for _ in range(2)]:
            launch.finish(process)
        responses.retrieve(done["id"])
    assert [*map(tokens, captured.spans)] == [None]
    assert (otlp.one().name, otlp.one()["gen_ai.usage.output_tokens"]) == ("chat gpt-4o", 20)


def test_it_is_counted_where_nothing_can_be_written(server, done, tmp_path):
    (tmp_path / "file").touch()
    server.will(*map(plain, [waiting(done), done, done]))
    with turntrace.capture(dir=tmp_path / "file" / "state") as captured:
        responses = resource_for(RESPONSES, server)
        responses.create(**RESPONSES.request, background=True)
        for _ in range(2):
            responses.retrieve(done["id"])
    assert [*map(tokens, generations(captured.spans))] == [None, COUNTED]


def test_old_and_surplus_notes_are_removed(server, done, tmp_path, monkeypatch):
    monkeypatch.setattr(background, "_NOTES_BETWEEN_SWEEPS", 1)
    monkeypatch.setattr(background, "MAX_NOTES", 2)
    (folder := tmp_path / "background").mkdir()
    for name in ("old.started", "surplus.fetched"):
        (folder / name).touch()
    os.utime(folder / "old.started", (0, 0))
    server.will(plain(waiting(done)))
    with turntrace.capture(dir=tmp_path):
        resource_for(RESPONSES, server).create(**RESPONSES.request, background=True)
    (kept,) = folder.iterdir()
    assert b"gpt-4o" in kept.read_bytes()
