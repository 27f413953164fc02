import os
from importlib.util import find_spec

from integration.providers.exchanges import RECORDINGS
from tests.transports.conftest import captured, server  # noqa: F401

os.environ["LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS"] = "True"  # Else it downloads a table.

collect_ignore = [] if RECORDINGS.exists() else ["test_recordings.py"]
if find_spec("google.genai.interactions") is None:  # The oldest client is older than that API.
    collect_ignore.append("test_interactions.py")
if find_spec("mistralai") is None:  # Only the newest of these clients are tried.
    collect_ignore.append("test_dialect_clients.py")
