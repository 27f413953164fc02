import socket

import pytest


@pytest.fixture(scope="session", autouse=True)
def _only_loopback():
    """The CLI is not a Python process, so the guard of the other suites cannot stop its connections."""
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.exit("run this suite through integration/claude_agent_sdk/loopback-only", returncode=2)
