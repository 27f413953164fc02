import errno
import os
import shutil
import stat
import threading
import time

import pytest

from tests.destinations.destinations import destination_for, flush, names, settings_for, span, spooled, until
from turntrace.destinations.delivery import backlog, maintenance, spool
from turntrace.destinations.delivery.spool import folders_of
from turntrace.model.finished import FlushReason
from turntrace.otlp.decoding import decode_spans
from turntrace.otlp.encoding import encode_spans

pytestmark = pytest.mark.usefixtures("quick")


def leave(settings, *span_names, age=0, ending="batch"):
    """A batch in the spool, as another process would have left it."""
    folder = folders_of(settings.destinations[0], settings.directory)["spans"]
    folder.create()
    data = encode_spans(map(span, span_names), settings)
    name = spool.batch_name(time.time_ns() - age * 10**9, "ab", len(span_names), data)
    folder.write(f"{name}.{ending}", data)
    return folder.path / f"{name}.{ending}"


def test_a_batch_is_on_disk_while_the_sender_is_stuck_and_gone_once_accepted(otlp):
    otlp.fail(hang=True)
    secret = "s" * 30
    env = {"OTEL_EXPORTER_OTLP_HEADERS": f"authorization=Bearer {secret}"}
    destination, settings = destination_for(otlp, **env), settings_for(otlp, **env)
    for name in "ab":
        destination.add(span(name))
        destination.seal(FlushReason.DUE)
        otlp.wait_for(lambda: otlp.requests)
    assert [decode_spans(path.read_bytes())[0].name for path in spooled(settings)] == ["a", "b"]
    for path in [settings.directory, *settings.directory.rglob("*")]:
        assert stat.S_IMODE(path.stat().st_mode) == (0o700 if path.is_dir() else 0o600)
        assert secret not in path.name and (path.is_dir() or secret.encode() not in path.read_bytes())

    otlp.release()
    assert flush(destination).sent == 2
    assert not spooled(settings)


def test_what_others_left_is_sent_oldest_first_and_a_damaged_file_stops_nothing(otlp, caplog):
    settings = settings_for(otlp)
    leave(settings, "second", age=10)
    leave(settings, "first", age=30)
    flipped = leave(settings, "flipped", age=20)
    flipped.write_bytes(flipped.read_bytes().replace(b"flipped", b"flopped"))
    leave(settings, "emptied", "emptied", age=20).write_bytes(b"")
    (flipped.parent / "notes.txt").write_text("not ours")

    result = flush(destination_for(otlp), span("third"))
    assert [each.name for each in otlp._spans] == ["first", "second", "third"]
    assert (result.ok, result.sent, result.dropped) == (True, 3, 3)
    assert maintenance.summarize(settings)[0].damaged_files == 2
    assert len(caplog.messages) == 1


def test_a_claim_holds_while_its_process_lives_and_for_a_limited_time(otlp, launch):
    settings, place = settings_for(otlp), spool.this_process().partition("-")[0]
    ended = launch.start(["-c", "pass"], how="untraced")
    launch.finish(ended)
    leave(settings, "ended", ending=f"{place}-{ended.pid}")
    leave(settings, "living", ending=f"{place}-{os.getppid()}")
    leave(settings, "far away", ending=f"00000000-{ended.pid}")
    os.utime(leave(settings, "expired", ending="00000000-1"), (0, time.time() - 200))
    assert flush(destination_for(otlp)).ok
    assert sorted(names(otlp)) == ["ended", "expired"]


def test_a_flush_follows_its_own_batch_while_another_process_sends_it(otlp):
    otlp.fail(429, headers={"retry-after": "1"})
    destination, settings = destination_for(otlp), settings_for(otlp)
    destination.add(span())
    destination.seal(FlushReason.DUE)
    until(lambda: destination.status().failures and spooled(settings, "*/*.batch"))
    [path] = spooled(settings)
    claimed = path.rename(path.with_suffix(".00000000-1"))
    assert flush(destination, timeout=0.1).spooled == 1
    claimed.unlink()
    assert flush(destination).ok
    assert not otlp.spans


def test_the_spool_keeps_the_newest_within_its_cap_and_counts_the_rest(otlp, monkeypatch, caplog):
    monkeypatch.setattr(spool, "MAX_BYTES", 200_000)
    otlp.fail(hang=True)
    destination, settings = destination_for(otlp), settings_for(otlp)
    for number in range(100):
        destination.add(span(str(number), {"text": "x" * 10_000}))
        destination.seal(FlushReason.DUE)
        otlp.wait_for(lambda: otlp.requests)
        assert sum(path.stat().st_size for path in spooled(settings)) <= 200_000
    otlp.release()
    result = flush(destination)
    assert result.dropped > 50 and result.sent + result.dropped == 100
    assert names(otlp)[-10:] == [str(number) for number in range(90, 100)]
    assert len(caplog.messages) == 1


def test_data_past_the_age_cap_is_dropped_under_any_credentials(otlp, caplog):
    settings, old = settings_for(otlp), settings_for(otlp, OTEL_EXPORTER_OTLP_HEADERS="key=old")
    leave(settings, "stale", age=8 * 86_400)
    leave(settings, "fresh", age=6 * 86_400)
    leave(old, "stale", age=8 * 86_400)
    assert flush(destination_for(otlp)).dropped == 1
    assert names(otlp) == ["fresh"]
    assert not spooled(settings)
    assert len(caplog.messages) == 2


def test_without_a_disk_it_carries_on_in_bounded_memory(otlp, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(backlog, "MAX_MEMORY_BYTES", 55_000)
    (tmp_path / "file").touch()
    destination = destination_for(otlp, TURNTRACE_DIR=str(tmp_path / "file" / "state"))
    assert flush(destination, span()).sent == 1
    otlp.fail(hang=True)
    for _ in range(20):
        destination.add(span(attributes={"text": "x" * 10_000}))
        destination.seal(FlushReason.DUE)
    status = destination.status()
    assert (status.pending, status.spooled, status.dropped) == (5, 0, 15)
    otlp.release()
    assert flush(destination).sent == 6
    assert ["TURNTRACE_DIR" in message for message in caplog.messages] == [True, False]


def test_batches_move_to_the_disk_when_it_has_room_again(otlp, monkeypatch):
    def full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    otlp.fail(429, headers={"retry-after": "300"})
    destination, settings = destination_for(otlp), settings_for(otlp)
    with monkeypatch.context() as patch:
        patch.setattr(os, "write", full)
        assert flush(destination, span()).pending == 1
    assert not spooled(settings) and not spooled(settings, "*/*.tmp")
    result = flush(destination)
    assert (result.pending, result.spooled, len(spooled(settings))) == (0, 1, 1)


@pytest.mark.parametrize(
    ("total", "free", "written"),
    [(10**9, 10**8, False), (10**9, 11 * 10**7, True), (10**12, 10**9, False), (10**12, 2 * 10**9, True)],
)
def test_the_spool_leaves_a_disk_s_last_tenth_or_gigabyte(otlp, monkeypatch, total, free, written):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: (total, total - free, free))
    otlp.fail(429, headers={"retry-after": "300"})
    result = flush(destination_for(otlp), span())
    assert (result.spooled, result.pending, result.ok) == (written, not written, False)


@pytest.mark.parametrize("delete", [lambda path: path.unlink(), lambda path: shutil.rmtree(path.parents[2])])
def test_a_deleted_file_is_counted_as_dropped(otlp, caplog, delete):
    otlp.fail(429, headers={"retry-after": "300"})
    destination = destination_for(otlp)
    flush(destination, span(), span())
    delete(*spooled(settings_for(otlp)))
    result = flush(destination)
    assert (result.sent, result.spooled, result.dropped) == (0, 0, 2)
    assert "were deleted" in caplog.text


def test_a_file_that_another_process_delivered_is_no_loss(otlp, launch):
    otlp.fail(429, headers={"retry-after": "300"})
    destination = destination_for(otlp)
    flush(destination, span("mine"))
    env = {"TURNTRACE_DIR": settings_for(otlp).directory}
    launch(["-m", "turntrace", "flush"], otlp, how="untraced", env=env)
    result = flush(destination)
    assert (names(otlp), result.ok, result.dropped) == (["mine"], True, 0)


def test_an_unreadable_file_is_set_aside_and_counted(otlp):
    path = leave(settings_for(otlp), "a", "b")
    path.unlink()
    path.mkdir()
    result = flush(destination_for(otlp), span())
    assert (result.ok, result.sent, result.dropped) == (True, 1, 2)
    assert flush(destination_for(otlp, OTEL_SERVICE_NAME="later")).spooled == 0


def test_data_under_old_credentials_is_shown_and_moves_only_when_asked(otlp, langfuse):
    old = settings_for(otlp, OTEL_EXPORTER_OTLP_HEADERS="key=old")
    new = settings_for(otlp, langfuse, OTEL_EXPORTER_OTLP_HEADERS="key=new")
    leave(old, "a", "b", age=60)
    assert all(result.ok and not result.sent for result in maintenance.drain(new).values())
    *_, stranded = maintenance.summarize(new)
    assert (stranded.destination, stranded.kind, stranded.origin, stranded.spans) == (
        None,
        "otlp",
        otlp.url,
        2,
    )
    assert stranded.oldest == pytest.approx(time.time() - 60, abs=50)

    for settings, spool_id in ((settings_for(langfuse), stranded.id), (new, "../..")):
        with pytest.raises(ValueError):
            maintenance.move_stranded(settings, spool_id)
    assert maintenance.move_stranded(new, stranded.id) == 2
    assert maintenance.drain(new)["otlp"].sent == 2
    assert [each.headers["key"] for each in otlp.requests] == ["new"]

    leave(old, "c")
    assert maintenance.discard_stranded(new, stranded.id) == 1
    assert [each.destination for each in maintenance.summarize(new)] == ["langfuse", "otlp"]


def test_draining_reports_progress_and_the_last_error_is_kept_until_a_success(otlp):
    settings = settings_for(otlp)
    leave(settings, "a", "b")
    otlp.fail(401, times=None)
    assert maintenance.drain(settings)["otlp"].spooled == 2
    assert "401" in maintenance.summarize(settings)[0].error

    otlp.faults.clear()
    otlp.fail(hang=True)
    seen = []
    result = maintenance.drain(settings, progress=lambda sent: (seen.append(sent), otlp.release()))
    assert (seen[0], result["otlp"].sent) == (0, 2)
    assert maintenance.summarize(settings)[0].error is None


def test_opening_destinations_again_and_again_piles_up_no_threads(otlp):
    def senders():
        return sum(thread.name == "turntrace-sender" for thread in threading.enumerate())

    flush(destination_for(otlp), span())
    before = senders()
    otlp.fail(hang=True)
    for _ in range(30):
        destination = destination_for(otlp)
        destination.add(span())
        destination.seal(FlushReason.DUE)
    until(lambda: senders() <= before + 1)
    otlp.release()
    assert flush(destination).ok
    for number in range(30):
        flush(destination_for(otlp, OTEL_EXPORTER_OTLP_HEADERS=f"n={number}"), span())
    until(lambda: senders() <= before)
    assert len(otlp.spans) == 61
