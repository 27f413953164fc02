"""For tests that run an agent in their own process."""

import asyncio

import pytest

import turntrace
from tests.support import Reply, ToolCall


@pytest.fixture
def traced(model, otlp, send_to):
    """Runs a coroutine or a function against the model's `replies`, and gives the roots of its traces."""
    send_to(otlp)

    def run(main, *replies, privacy="full-debug", **settings):
        if replies:
            model.script = [Reply(each) if isinstance(each, str) else each for each in replies]
        turntrace.instrument(privacy=privacy, **settings)
        if asyncio.iscoroutine(result := main() if callable(main) else main):
            asyncio.run(result)
        return roots_in(otlp)

    return run


@pytest.fixture
def tracing(model, otlp, send_to):
    """Traces the test itself to `otlp`, with all content."""
    send_to(otlp)
    turntrace.instrument(privacy="full-debug")


def roots_in(otlp):
    turntrace.flush(30)
    return otlp.roots


def root_in(otlp):
    (root,) = roots_in(otlp)
    return root


def calling(name, **arguments):
    return Reply(tool_calls=[ToolCall(name, arguments)])


def of_type(root, kind):
    return [span for span in root.walk() if span.type == kind]
