"""The adapter's tests, against the version of the SDK that is installed here."""

from tests.agents.test_openai_agents import *  # noqa: F403
from tests.agents.test_openai_agents_contract import TestOpenAIAgents  # noqa: F401
