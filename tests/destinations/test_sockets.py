"""Connections keep to their time limit, and leave the app's descriptors alone."""

import socket
import ssl
import subprocess
import threading
from contextlib import suppress

import pytest

from tests.destinations.destinations import destination_for, flush, names, span
from tests.support import OtlpReceiver

SILENT_RESOLVER = """
import socket, threading
socket.getaddrinfo = lambda *arguments, **options: threading.Event().wait()
"""
DAEMON = """
import gc, os, socket, turntrace
turntrace.record_usage("before", cost=0)
turntrace.flush({wait})
if {forks} and os.fork():
    os._exit(os.waitstatus_to_exitcode(os.wait()[1]))
os.closerange(3, 1024)
ends = [end for _ in range(8) for end in socket.socketpair()]
for end in ends:
    end.send(b"the app's")
turntrace.record_usage("after", cost=0)
turntrace.flush(60)
gc.collect()
assert [end.recv(1000) for end in ends] == [b"the app's"] * len(ends)
"""


@pytest.mark.parametrize(("forks", "in_flight"), [(True, False), (False, False), (False, True)])
def test_a_daemon_keeps_the_numbers_that_were_our_sockets(launch, otlp, forks, in_flight):
    if in_flight:
        otlp.fail(hang=True)
    launch(DAEMON.format(forks=forks, wait=2 if in_flight else 60), otlp, how="enabled")
    assert sorted(names(otlp)) == ["chat after", "chat before"]


@pytest.mark.parametrize("closes", ["close_each()", "in_thread(os.closerange, 3, 1024)"])
def test_signals_are_not_written_to_a_file_that_a_daemon_opens(launch, otlp, closes):
    program = f"""
    import contextlib, os, signal, threading, turntrace
    def close_each():
        for number in range(3, 1024):
            with contextlib.suppress(OSError):
                os.close(number)
    def in_thread(function, *arguments):
        (thread := threading.Thread(target=function, args=arguments)).start()
        thread.join()
    signal.signal(signal.SIGUSR1, lambda *_: None)
    turntrace.record_usage("m", cost=0)
    turntrace.flush(60)
    {closes}
    with open("own", "wb") as own:
        copies = [os.dup(own.fileno()) for _ in range(210)]
        signal.raise_signal(signal.SIGUSR1)
    print(os.path.getsize("own"))
    """
    assert launch(program, otlp, how="enabled").stdout == "0\n"


@pytest.mark.parametrize("start", [b"HTTP/1.1 200 OK\r\nx: ", b"HTTP/1.1 200 OK\r\n\r\n"])
def test_an_answer_that_drips_for_ever_times_out(start):
    def drip():
        with suppress(OSError), server.accept()[0] as connection:
            connection.sendall(start)
            while not done.wait(0.02):
                connection.sendall(b"a")

    done = threading.Event()
    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=drip, daemon=True).start()
        url = f"http://127.0.0.1:{server.getsockname()[1]}"
        destination = destination_for(OTEL_EXPORTER_OTLP_ENDPOINT=url, OTEL_EXPORTER_OTLP_TIMEOUT="0.3")
        result = flush(destination, span())
        done.set()
    assert result.failures and "did not answer in time" in result.error


def test_a_silent_resolver_fails_the_request_and_does_not_hold_up_exit(launch, otlp):
    program = f"""{SILENT_RESOLVER}
import turntrace
turntrace.record_usage("m", cost=0)
print(turntrace.flush(60)["otlp"].failures)
"""
    run = launch(program, otlp, how="enabled", env={"OTEL_EXPORTER_OTLP_TIMEOUT": "0.2"})
    assert int(run.stdout) >= 2 and "left in the spool" in run.stderr


def test_exit_keeps_its_limit_when_the_resolver_is_silent_and_python_starts_no_more_threads(launch, otlp):
    program = f"""{SILENT_RESOLVER}
import turntrace
turntrace.record_usage("m", cost=0)
def refuse(thread):
    raise RuntimeError("can't create new thread at interpreter shutdown")
threading.Thread.start = refuse
"""
    run = launch(program, otlp, how="enabled", env={"TURNTRACE_SHUTDOWN_TIMEOUT": "1"})
    assert "left in the spool" in run.stderr


def test_tls_carries_a_large_batch_and_checks_the_certificate(tmp_path, quick):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    options = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*command.split(), *options], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with OtlpReceiver(tls=context) as otlp:
        assert "not trusted" in flush(destination_for(otlp, OTEL_EXPORTER_OTLP_HEADERS="a=b"), span()).error
        destination = destination_for(otlp, OTEL_EXPORTER_OTLP_CERTIFICATE=str(certificate))
        assert flush(destination, span(attributes={"text": "x" * 700_000})).sent == 1
        assert flush(destination, span()).sent == 2
