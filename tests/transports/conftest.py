import pytest

import turntrace
from tests.transports.server import Server

pytest.register_assert_rewrite("tests.transports.checks")


@pytest.fixture
def server():
    with Server() as running:
        yield running


@pytest.fixture
def captured():
    with turntrace.capture() as traces:
        yield traces
