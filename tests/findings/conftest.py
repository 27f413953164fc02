from functools import partial

import pytest

from tests.findings.simulated_cache import Conversation, SimulatedCache


@pytest.fixture
def cache(model):
    model.script = SimulatedCache()
    return model.script


@pytest.fixture
def talk(model, cache):
    """Begins a conversation in the given format."""
    return partial(Conversation, model=model, cache=cache)
