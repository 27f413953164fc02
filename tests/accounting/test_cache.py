import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from turntrace.accounting import cache, catalog

PROGRAM = """
import sys
from pathlib import Path
from turntrace.accounting.accountant import Accountant
from turntrace.model.calls import Reply, Usage
from turntrace.model.exchange import Exchange
from turntrace.records import Generation, Trace
from turntrace.settings.model import Settings

accountant = Accountant(Settings(directory=Path(sys.argv[1])))
for model in ("gpt-4o", "gpt-99", "llama3"):
    reply = Reply(model=model, usage=Usage(input=10**6))
    call = Generation(api="openai.chat", exchange=Exchange(host="localhost"), reply=reply, trace=Trace())
    accountant.add_to(attributes := {}, call)
    print(attributes.get("gen_ai.usage.cost"))
print("genai_prices" in sys.modules)
"""


def rate(account, model="gpt-4o", **facts):
    return account(model, {"input": 10**6}, **facts).get("gen_ai.usage.cost")


def test_a_later_process_prices_the_same_models_without_importing_genai_prices(books, tmp_path):
    assert (rate(books()), rate(books(), "gpt-99")) == (2.5, None)
    printed = subprocess.check_output([sys.executable, "-c", PROGRAM, tmp_path / "state"], text=True)
    assert printed.split() == ["2.5", "None", "None", "False"]


def test_the_file_is_private(books, tmp_path):
    rate(books())
    [path] = (tmp_path / "state").iterdir()
    assert os.name != "posix" or (path.stat().st_mode & 0o777, path.parent.stat().st_mode & 0o777) == (
        0o600,
        0o700,
    )


def test_damage_anywhere_in_the_file_changes_no_price(books, tmp_path):
    rate(books())
    path = tmp_path / "state" / "prices.cache"
    good = path.read_bytes()
    for at in range(0, len(good), 7):
        for damaged in (good[:at], good[:at] + bytes([good[at] ^ 1]) + good[at + 1 :]):
            path.write_bytes(damaged)
            assert rate(books()) == 2.5


def test_a_folder_that_cannot_be_written_is_done_without(books, tmp_path, caplog):
    (tmp_path / "file").touch()
    (tmp_path / "state" / "prices.cache").mkdir(parents=True)
    assert (rate(books(tmp_path / "file" / "state")), rate(books())) == (2.5, 2.5)
    assert os.listdir(tmp_path / "state") == ["prices.cache"]
    assert not caplog.records


def test_another_version_of_genai_prices_is_asked_afresh(books, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(cache, "version", lambda name: "0.0.1")
        patch.setattr(catalog, "list_prices", lambda seller, model: None)
        assert rate(books()) is None
    assert rate(books()) == 2.5


def test_writers_may_share_the_file(books, tmp_path):
    models = {"gpt-4o": 2.5, "gpt-4o-mini": 0.15, "gpt-4.1": 2, "o4-mini": 1.1}
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda model: rate(books(), model), [*models] * 10))
    assert found == pytest.approx([*models.values()] * 10)
    assert os.listdir(tmp_path / "state") == ["prices.cache"]


def test_the_file_keeps_only_the_newest_models(books, tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "MAX_ENTRIES", 5)
    account = books()
    for number in range(20):
        rate(account, f"gpt-99-{number}")
    assert len(cache.ListPrices(tmp_path / "state")._entries) == 5
