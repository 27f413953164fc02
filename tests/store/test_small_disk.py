"""The local store on a disk of 2 MB, whose last tenth is the app's."""

import shutil

import pytest

from tests.destinations.destinations import destination_for, flush, settings_for, span
from turntrace.store import writer
from turntrace.store.reader import Store

TOTAL = 2_000_000


@pytest.fixture
def free(monkeypatch, tmp_path):
    """Gives the free bytes. The app's own file is `tmp_path / "app"`."""

    def measure():
        paths = {*settings_for().directory.rglob("*"), *tmp_path.glob("app")}
        return TOTAL - sum(path.stat().st_size for path in paths)

    monkeypatch.setattr(shutil, "disk_usage", lambda path: (TOTAL, 0, measure()))
    monkeypatch.setattr(writer, "MAX_SEGMENT_BYTES", 300_000)
    return measure


def stored():
    store = Store(settings_for().directory)
    return [row.subject for _, rows in store.rows(store.segments) for row in rows]


def test_the_oldest_spans_make_way_and_are_counted(free):
    destination = destination_for()
    for number in range(60):
        result = flush(destination, span(str(number), {"text": f"{number:02}" * 50_000}))
        assert free() >= TOTAL / 10
    assert "59" in stored() and "0" not in stored()
    assert (result.sent, result.dropped) == (len(stored()), 60 - len(stored()))


def test_nothing_is_removed_when_that_would_not_make_room(free, tmp_path):
    destination = destination_for()
    flush(destination, span("kept"))
    (tmp_path / "app").write_bytes(bytes(1_900_000))
    result = flush(destination, span("lost"))
    assert (stored(), result.dropped, result.ok) == (["kept"], 1, False)
