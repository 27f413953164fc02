import json
import os
import random
import stat
from pathlib import Path

import pytest

from turntrace.otlp.decoding import decode_spans
from turntrace.store import files, writer

from .stored import hex_id, store, trip


def stored_files(pattern):
    return sorted(Path(os.environ["TURNTRACE_DIR"], files.FOLDER).glob(pattern))


def calls(cli):
    result = cli("usage", "--json")
    return sum(row["calls"] for row in json.loads(result.out)), result.err


def test_a_segment_is_one_private_otlp_message():
    store(first := trip(), second := trip())
    (segment,) = stored_files("*.otlp")
    assert decode_spans(segment.read_bytes()) == first + second
    if os.name == "posix":
        paths = (*stored_files("*"), segment.parent, segment.parents[1])
        assert [stat.S_IMODE(path.stat().st_mode) for path in paths] == [0o600, 0o600, 0o700, 0o700]


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:-20],
        lambda data: b"\xff" * 30 + data[30:],
        lambda data: data.replace(b'"call"', b'"cell"'),
    ],
)
def test_a_damaged_index_is_rebuilt_from_the_batches(cli, damage):
    store(trip(), trip(), trip())
    (index,) = stored_files("*.index")
    index.write_bytes(damage(index.read_bytes()))
    assert calls(cli) == calls(cli) == (6, "")


def test_half_a_batch_costs_only_that_batch(cli):
    store(whole := trip(age=600), trip())
    (segment,) = stored_files("*.otlp")
    segment.write_bytes(segment.read_bytes()[:-50])
    count, said = calls(cli)
    assert count == 2 and "1 damaged file" in said
    assert hex_id(whole) in cli("show").out


def test_no_damage_gives_a_traceback(cli):
    store(trip(), trip())
    originals = {path: path.read_bytes() for path in stored_files("*")}
    chance = random.Random(0)
    for _ in range(25):
        for path, original in originals.items():
            data = bytearray(original)
            for _ in range(chance.choice((0, 1, 8))):
                data[chance.randrange(len(data))] = chance.choice(b"019\xff\0")
            path.write_bytes(data)
        for command in ("show", "list", "usage"):
            assert cli(command, status=None).err.count("\n") <= 1


def test_a_store_of_nothing_but_rubbish_is_an_error(cli):
    store(trip())
    for path in stored_files("*"):
        path.write_bytes(b"\xff" * 100)
    for command in ("show", "list", "usage"):
        assert "damaged" in cli(command, status=1).err


def test_past_the_cap_the_oldest_traces_go_and_that_is_said_once(cli, monkeypatch, caplog):
    monkeypatch.setattr(writer, "MAX_SEGMENT_BYTES", 1)
    monkeypatch.setattr(files, "MAX_STORE_BYTES", 200_000)
    store(*(traces := [trip(age=age) for age in range(100, 70, -1)]))
    kept = [each["trace_id"] for each in json.loads(cli("list", "--json").out)]
    assert 5 < len(kept) < 9 and kept == [*map(hex_id, traces[::-1])][: len(kept)]
    assert len(stored_files("*.index")) == len(kept)
    assert len(caplog.messages) == 1 and "its oldest 8 spans are removed" in caplog.text


def test_a_folder_that_cannot_be_written_loses_spans_audibly(cli, caplog):
    Path(os.environ["TURNTRACE_DIR"]).write_text("a file")
    delivery = store(trip(), trip()).status()
    assert (delivery.sent, delivery.dropped, delivery.ok) == (0, 8, False)
    assert len(caplog.messages) == 1 and "TURNTRACE_DIR" in caplog.text
    assert cli("show", status=1).err.count("\n") == 1
    assert "cannot be written" in cli("status").out
