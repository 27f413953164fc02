"""The core suite's tests of these two clients, at this suite's versions. The oldest send through httpx."""

from tests.transports.test_background import *  # noqa: F403
from tests.transports.test_clients import *  # noqa: F403
from tests.transports.test_stream_usage import *  # noqa: F403
