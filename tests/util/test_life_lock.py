import os

import pytest

from turntrace.util import life_lock


@pytest.mark.parametrize("can_map", [True, False])
def test_only_a_file_that_exists_unlocked_proves_a_death(tmp_path, monkeypatch, can_map):
    if not can_map:
        monkeypatch.setattr(life_lock, "_map", lambda descriptor: None)
    path, other_name = str(tmp_path / "lock"), str(tmp_path / "link")
    lock = life_lock.LifeLock(path)
    os.link(path, other_name)
    assert not life_lock.is_released(path)
    lock.remove()
    assert life_lock.is_released(other_name) and not life_lock.is_released(path)


def test_a_number_that_is_now_the_apps_stays_open(tmp_path, monkeypatch):
    monkeypatch.setattr(life_lock, "_map", lambda descriptor: None)
    lock = life_lock.LifeLock(str(tmp_path / "lock"))
    with open(tmp_path / "own", "wb") as own:
        number = os.dup2(own.fileno(), lock._descriptor)
    lock.remove()
    assert os.write(number, b"mine") == 4
    os.close(number)
