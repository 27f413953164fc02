import os

import pytest

from turntrace.settings import files
from turntrace.settings.load import load_settings


@pytest.fixture
def load(tmp_path, monkeypatch, caplog):
    """Settings from the given variables (upper case) and arguments. `load.warnings` has what was said."""
    monkeypatch.chdir(tmp_path)

    def load(**given):
        os.environ.update({name: value for name, value in given.items() if name.isupper()})
        caplog.clear()
        settings = load_settings({name: value for name, value in given.items() if not name.isupper()})
        load.warnings = caplog.messages
        load.to = {each.name: each for each in settings.destinations}
        return settings

    return load


@pytest.fixture
def user_file():
    path = files.user_file()
    path.parent.mkdir(parents=True)
    return path
