"""Fixtures for every suite, and what keeps each test apart from the machine and from other tests."""

import importlib.util
import logging
import os
import signal

import pytest

pytest.register_assert_rewrite("tests.contract", "tests.support")

from tests.support import Langfuse, Launcher, OtlpReceiver, ScriptedModel  # noqa: E402
from tests.support.environment import FOREIGN_PREFIXES, OFFLINE, model_env, scratch_folders  # noqa: E402
from tests.support.startup import loopback_only  # noqa: E402
from turntrace.startup import control  # noqa: E402
from turntrace.util.runtime import runtime  # noqa: E402


def pytest_configure(config):
    config.addinivalue_line("markers", "internal_errors: the test expects our guard to swallow an error")
    # Done here, as SDKs read their switches while test modules import them.
    for name in [name for name in os.environ if name.startswith(FOREIGN_PREFIXES)]:
        del os.environ[name]
    os.environ.update(
        OFFLINE, TURNTRACE_DEBUG="1", NO_PROXY="127.0.0.1,localhost," + os.getenv("NO_PROXY", "")
    )
    loopback_only.install()
    # A shell's background job ignores Ctrl-C, and the programs that tests interrupt would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if importlib.util.find_spec("hypothesis"):
        from hypothesis import HealthCheck, settings

        settings.register_profile(
            "quick", max_examples=60, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
        )
        settings.load_profile(config.getoption("hypothesis_profile", None) or "quick")


def _reset_tracing():
    """Stop tracing, stop retrying and forget the warnings, so that one test cannot affect the next."""
    from turntrace.pipeline.worker import worker

    worker.drain()
    control.uninstrument()
    worker._pipelines.clear()
    runtime.retire_senders()
    runtime.warned.clear()


@pytest.fixture(autouse=True)
def _isolation(request, tmp_path_factory):
    """Scratch folders, no way out of loopback, no swallowed error, and tracing off afterwards."""
    before = os.environ.copy()
    os.environ.update(scratch_folders(tmp_path_factory.mktemp("user")))
    logged = []
    handler = logging.Handler()
    handler.emit = lambda record: logged.append(handler.format(record))
    logging.getLogger("turntrace").addHandler(handler)
    try:
        yield
        _reset_tracing()
    finally:
        logging.getLogger("turntrace").removeHandler(handler)
        os.environ.clear()
        os.environ.update(before)
    refusals, loopback_only.refusals[:] = loopback_only.refusals[:], []
    assert not refusals
    if not request.node.get_closest_marker("internal_errors"):
        assert not any("internal error" in line for line in logged), "\n".join(logged)


@pytest.fixture
def model(monkeypatch):
    """A `ScriptedModel`, which clients made with no arguments will call. Set its `script`."""
    with ScriptedModel() as server:
        for name, value in model_env(server).items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
def otlp():
    with OtlpReceiver() as server:
        yield server


@pytest.fixture
def langfuse():
    with Langfuse() as server:
        yield server
    assert not server.violations


@pytest.fixture
def launch(tmp_path_factory):
    with Launcher(tmp_path_factory.mktemp("launch")) as launcher:
        yield launcher


@pytest.fixture
def send_to(monkeypatch):
    """Names backends in this process's environment: `send_to(otlp, langfuse)`."""

    def name_them(*servers):
        for server in servers:
            for name, value in server.env.items():
                monkeypatch.setenv(name, value)

    return name_them
