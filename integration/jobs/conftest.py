import pytest

from integration.servers import redis_server

redis = pytest.fixture(redis_server, name="redis")
