"""For tests that run an agent in their own process."""

import asyncio

import pytest

import turntrace
from tests.support import Reply, ToolCall


@pytest.fixture
def traced(model, otlp, send_to):
    """Runs a coroutine against the model's `replies`, and gives the roots of its traces."""
    send_to(otlp)

    def run(main, *replies, privacy="full-debug"):
        model.script = [Reply(each) if isinstance(each, str) else each for each in replies]
        turntrace.instrument(privacy=privacy)
        asyncio.run(main)
        turntrace.flush(30)
        return otlp.roots

    return run


def calling(name, **arguments):
    return Reply(tool_calls=[ToolCall(name, arguments)])


def of_type(root, kind):
    return [span for span in root.walk() if span.type == kind]
