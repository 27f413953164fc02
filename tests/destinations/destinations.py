"""Real destinations, configured as a user would, and made-up spans to give them."""

import itertools
import os
import socket
import time
from unittest import mock

from turntrace.destinations.base import open_destination
from turntrace.model.finished import FinishedSpan, FlushReason
from turntrace.settings.load import load_settings

_ids = itertools.count(1)


def settings_for(*servers, **env):
    with mock.patch.dict(os.environ, {k: v for server in servers for k, v in server.env.items()} | env):
        return load_settings({})


def destination_for(*servers, **env):
    settings = settings_for(*servers, **env)
    return open_destination(settings.destinations[0], settings)


def span(name="step", attributes=None, **fields):
    number, now = next(_ids), time.time_ns()
    defaults = {"trace_id": number, "span_id": number, "parent_id": 0, "start_ns": now, "end_ns": now + 1000}
    return FinishedSpan(name=name, attributes=attributes or {}, **defaults | fields)


def flush(destination, *spans, timeout=60, exiting=False):
    for each in spans:
        destination.add(each)
    destination.seal(FlushReason.FLUSH)
    return destination.wait(timeout, FlushReason.EXIT if exiting else FlushReason.FLUSH)


def spooled(settings, pattern="*.spans/0*"):
    return sorted((settings.directory / "spool" / "v1").glob(pattern))


def names(server):
    return [each.name for each in server.spans]


def closed_port():
    """A socket that holds a port and refuses connections to it."""
    holder = socket.socket()
    holder.bind(("127.0.0.1", 0))
    return holder


def until(condition, each_time=lambda: None):
    for _ in range(6000):
        if condition():
            return
        each_time()
        time.sleep(0.01)
    raise AssertionError("the condition never came true")
