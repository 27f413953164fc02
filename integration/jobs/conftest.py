from importlib.util import find_spec

import pytest

from integration.servers import redis_server

redis = pytest.fixture(redis_server, name="redis")


def pytest_configure(config):
    config.addinivalue_line("markers", "durable_agents: the test runs an agent SDK in a workflow")


def pytest_collection_modifyitems(items):
    """The oldest Temporal has no plugins for agent SDKs, so its environment has no such SDK."""
    if not find_spec("agents"):
        items[:] = [item for item in items if not item.get_closest_marker("durable_agents")]
