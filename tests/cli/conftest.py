import io
import sys
from types import SimpleNamespace

import pytest

from turntrace.cli import main


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """Runs a command in this process, 80 columns wide."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.delenv("FORCE_COLOR", raising=False)

    def run(*arguments, status=0, stdin=""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        capsys.readouterr()
        with pytest.raises(SystemExit) as stopped:
            main(list(arguments))
        out, err = capsys.readouterr()
        assert status in (None, stopped.value.code), out + err
        return SimpleNamespace(out=out, err=err, lines=out.splitlines())

    return run
