import pytest

from turntrace.destinations import base
from turntrace.destinations.delivery import sender
from turntrace.util.runtime import runtime


@pytest.fixture(autouse=True)
def _no_retries_after_the_test():
    yield
    runtime.retire_senders()


@pytest.fixture
def quick(monkeypatch):
    """Shortens the pauses between attempts."""
    monkeypatch.setattr(sender, "FIRST_PAUSE_SECONDS", 0.002)
    monkeypatch.setattr(sender, "MAX_PAUSE_SECONDS", 0.05)


@pytest.fixture
def impatient(monkeypatch):
    """Shortens the wait for a silent destination."""
    monkeypatch.setattr(base, "SILENCE_SECONDS", 0.3)
