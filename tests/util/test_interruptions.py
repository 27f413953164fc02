"""An exception that the app aims at its own thread reaches it, wherever in our code it lands."""

import ctypes
import gc
import signal
import threading
import weakref
from functools import partial

import pytest

import turntrace
from turntrace.util.diagnostics import guard, suppress, swallow


class JobTimeoutError(OSError):
    pass


def plain(number, frame):
    raise JobTimeoutError("over the limit")


def forgetful(number, frame):
    del number, frame
    raise JobTimeoutError("over the limit")


def once(*arguments):
    signal.signal(signal.SIGUSR1, signal.SIG_IGN)
    plain(*arguments)


class Limit:
    def __call__(self, number, frame):
        plain(number, frame)


@pytest.fixture(autouse=True)
def _default_handler():
    yield
    signal.signal(signal.SIGUSR1, signal.SIG_DFL)


@pytest.mark.parametrize("swallowing", [guard("testing"), suppress(OSError)], ids=["guard", "suppress"])
@pytest.mark.parametrize("handler", [plain, forgetful, partial(forgetful), once, Limit()])
def test_a_signal_handlers_exception_passes(swallowing, handler):
    signal.signal(signal.SIGUSR1, handler)
    with pytest.raises(JobTimeoutError), swallowing:
        signal.raise_signal(signal.SIGUSR1)


def test_an_exception_that_passed_is_freed_without_the_garbage_collector():
    def read():
        try:
            signal.raise_signal(signal.SIGUSR1)
        except Exception as error:
            swallow(error, "testing")

    signal.signal(signal.SIGUSR1, plain)
    gc.disable()
    try:
        try:
            read()
        except JobTimeoutError as error:
            passed = weakref.ref(error)
        assert passed() is None
    finally:
        gc.enable()


def test_a_watchdog_threads_exception_passes():
    with pytest.raises(JobTimeoutError), guard("testing"):
        me = ctypes.c_ulong(threading.get_ident())
        ctypes.pythonapi.PyThreadState_SetAsyncExc(me, ctypes.py_object(JobTimeoutError))
        for _ in range(10**7):
            pass


@pytest.mark.internal_errors
def test_the_same_exception_from_other_code_is_swallowed(caplog):
    signal.signal(signal.SIGUSR1, plain)
    with guard("testing"):
        raise JobTimeoutError
    assert "internal error while testing" in caplog.text


def test_an_interrupted_flush_loses_nothing(ask, otlp, send_to):
    flushing, interrupted = threading.Event(), threading.Event()

    def interrupt(record):
        assert flushing.wait(60)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)
        assert interrupted.wait(60)
        return record

    signal.signal(signal.SIGUSR1, plain)
    send_to(otlp)
    turntrace.instrument(redact=interrupt, destinations="otlp")
    ask()
    with pytest.raises(JobTimeoutError):
        flushing.set()
        turntrace.flush(60)
    interrupted.set()
    assert turntrace.flush()["otlp"].ok
    assert len(otlp.spans) == 1
