"""Connections keep to their time limit, and leave the app's descriptors alone."""

import select
import socket
import ssl
import subprocess
import threading
from contextlib import closing, contextmanager, suppress

import pytest

from tests.destinations.destinations import destination_for, flush, names, span
from tests.support import OtlpReceiver
from turntrace.destinations.delivery.answers import Answer
from turntrace.destinations.delivery.client import Client, RequestFailed
from turntrace.settings.model import Endpoint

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


@pytest.fixture
def tls(tmp_path):
    """A server's context, and the file of its certificate."""
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    options = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*command.split(), *options], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    return context, certificate


def test_tls_carries_a_large_batch_and_checks_the_certificate(tls, quick):
    context, certificate = tls
    with OtlpReceiver(tls=context) as otlp:
        assert "not trusted" in flush(destination_for(otlp, OTEL_EXPORTER_OTLP_HEADERS="a=b"), span()).error
        destination = destination_for(otlp, OTEL_EXPORTER_OTLP_CERTIFICATE=str(certificate))
        assert flush(destination, span(attributes={"text": "x" * 700_000})).sent == 1
        assert flush(destination, span()).sent == 2


@contextmanager
def serving(talk):
    """Yield the URL of a server that gives its one connection to `talk`."""

    def serve():
        with suppress(OSError), server.accept()[0] as connection:
            talk(connection)

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=serve, daemon=True).start()
        yield f"http://127.0.0.1:{server.getsockname()[1]}"


@pytest.mark.parametrize("status", [200, 407])
def test_tls_goes_through_a_proxy_s_tunnel_which_sees_no_key(tls, monkeypatch, quick, status):
    seen = []

    def tunnel(near):
        seen.append(near.recv(9999))
        near.sendall(b"HTTP/1.1 %d Fine\r\n\r\n" % status)
        with socket.create_connection(("127.0.0.1", otlp.port)) as far:
            while data := (ready := select.select([near, far], [], [])[0][0]).recv(9999):
                seen.append(data)
                (far if ready is near else near).sendall(data)

    with OtlpReceiver(tls=tls[0]) as otlp, serving(tunnel) as proxy:
        monkeypatch.setenv("https_proxy", proxy.replace("//", "//user:pass%20word@"))
        monkeypatch.setenv("no_proxy", "")
        headers = {"key": "private", "content-type": "application/x-protobuf"}
        endpoint = Endpoint(url=f"{otlp.url}/v1/traces", headers=headers, certificate=str(tls[1]))
        with closing(Client(endpoint)) as client:
            if status == 200:
                assert client.request("POST", endpoint.url, b"").status == 200
                assert otlp.requests[0].headers["key"] == "private"
            else:
                with pytest.raises(RequestFailed, match="the proxy refused"):
                    client.request("POST", endpoint.url, b"")
    assert seen[0].startswith(b"CONNECT 127.0.0.1:%d HTTP/1.1\r\n" % otlp.port)
    assert b"Proxy-Authorization: Basic dXNlcjpwYXNzIHdvcmQ=" in seen[0]
    assert b"private" not in b"".join(seen)


@pytest.mark.parametrize(
    "answer",
    [
        b"HTTP/1.1 200 OK\r\nX-Word:yes \r\nCONTENT-LENGTH: 2\r\n\r\nok",
        b"HTTP/1.1 200 OK\r\nx-word: yes\r\nTransfer-Encoding: chunked\r\n\r\n1\r\no\r\n1\r\nk\r\n0\r\n\r\n",
        b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.0 200 OK\nX-Word: yes\n\nok",
        b"HTTP/1.1 103\r\na: b\r\n\r\nHTTP/1.1 200\r\nx-word: yes\r\ncontent-length: 2\r\n\r\nok\r\n",
        b"HTTP/1.1 200 OK\nx-word: yes\ntransfer-encoding: Chunked\n\n02;a=b\r\nok\r\n0\r\nc: d\r\n\r\n",
    ],
)
def test_a_request_is_plain_http_and_each_form_of_answer_is_read(answer):
    seen = []
    with serving(lambda connection: (seen.append(connection.recv(9999)), connection.sendall(answer))) as url:
        endpoint = Endpoint(url=url, headers={"user-agent": "mine", "content-length": "9"})
        with closing(Client(endpoint)) as client:
            response = client.request("POST", f"{url}?a=é b", b"hi")
    assert (response.status, response.headers["x-word"], response.body) == (200, "yes", b"ok")
    assert seen[0].decode().split("\r\n") == [
        "POST /?a=%C3%A9%20b HTTP/1.1",
        f"Host: {url.removeprefix('http://')}",
        "Accept-Encoding: identity",
        "user-agent: mine",
        "Content-Length: 2",
        "",
        "hi",
    ]


@pytest.mark.parametrize("through_proxy", [False, True])
@pytest.mark.parametrize(
    ("rest", "body"),
    [
        (b"\r\nok", b"ok"),
        (b"transfer-encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n", b"ok"),
        (b"content-length: 9\r\n\r\nok", b"ok"),
        (b"content-length: 3000000\r\n\r\n" + b"a" * 3_000_000, b"a" * (1 << 20)),
    ],
    ids=["ended by hanging up", "chunked", "cut", "huge"],
)
def test_each_form_of_answer_is_read_over_tls_that_ends_abruptly(tls, monkeypatch, through_proxy, rest, body):
    def talk(plain):
        with tls[0].wrap_socket(plain, server_side=True) as connection:
            seen.append(connection.recv(9999))
            connection.sendall(b"HTTP/1.1 200 OK\r\n" + rest)

    seen = []
    with serving(talk) as plain_url:
        url = plain_url.replace("http:", "https:")
        if through_proxy:
            monkeypatch.setenv("http_proxy", url)
            monkeypatch.setenv("no_proxy", "")
            url = plain_url
        with closing(Client(Endpoint(url=url, certificate=str(tls[1])))) as client:
            assert client.request("POST", url, b"hi").body == body
    assert seen[0].startswith(f"POST {url * through_proxy}/ HTTP/1.1".encode())


def byte_by_byte(data):
    pieces = (data[at : at + 1] for at in range(len(data)))
    return lambda: next(pieces, b"")


@pytest.mark.parametrize(
    ("answer", "body", "is_last"),
    [
        (b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok", b"ok", False),
        (b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\nConnection: Close\r\n\r\nok", b"ok", True),
        (b"HTTP/1.0 200 OK\r\ncontent-length: 2\r\n\r\nok", b"ok", True),
        (b"HTTP/1.1 204 No Content\r\n\r\n", b"", False),
        (b"HTTP/1.1 204 No Content\r\ncontent-length: 2\r\n\r\n{}", b"", True),
        (b"HTTP/1.1 200 OK\r\ncontent-length: 3\r\n\r\nok", b"ok", True),
        (b"HTTP/1.1 200 OK\r\ncontent-length: -1\r\n\r\nok", b"ok", True),
        (b"HTTP/1.1 200 OK\r\ncontent-length: 8\r\n\r\ntoo long", b"too l", True),
        (b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n", b"ok", False),
        (b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n3\r\ntoo\r\n5\r\n long\r\n", b"too l", True),
    ],
)
def test_a_connection_is_used_again_only_after_a_whole_answer(answer, body, is_last):
    read = Answer(byte_by_byte(answer))
    assert (read.read(max_bytes=5).body, read.is_last) == (body, is_last)


@pytest.mark.parametrize(
    "answer",
    [
        b"",
        b"SSH-2.0-OpenSSH\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nx: " + b"a" * 400_000 + b"\r\n\r\n",
        b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\nzz\r\n",
        b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n5\r\nok",
        b"HTTP/1.1 200 OK\r\ncontent-length: 5\r\n\r\nok",
    ],
    ids=["none", "another protocol", "a huge header", "a bad chunk", "a cut chunk", "a cut body"],
)
def test_a_broken_answer_is_a_failed_request(answer):
    with (
        serving(lambda connection: (connection.recv(9999), connection.sendall(answer))) as url,
        pytest.raises(RequestFailed, match="lost the connection"),
    ):
        Client(Endpoint(url=url)).request("GET", url)


@pytest.mark.parametrize(
    ("answer", "sent"),
    [
        (b"200 OK\r\ntransfer-encoding: chunked\r\n\r\n", 1),
        (b"200 OK\r\ntransfer-encoding: chunked\r\n\r\n2\r\n{}\r\n", 1),
        (b"200 OK\r\ncontent-length: 2\r\n\r\n", 1),
        (b"200 OK\r\ntransfer-encoding: chunked\r\n\r\nff\r\n<html>Sign in", 0),
        (b"200 OK\r\ncontent-type: text/html\r\ncontent-length: 99\r\n\r\n", 0),
        (b"207 Multi-Status\r\ncontent-length: 99\r\n\r\n{", 0),
    ],
)
def test_a_cut_answer_that_accepts_a_whole_batch_is_believed(quick, answer, sent):
    def talk(connection):
        connection.sendall(b"HTTP/1.1 " + answer)
        connection.shutdown(socket.SHUT_WR)
        while connection.recv(9999):
            pass

    with serving(talk) as url:
        timeout = "60" if sent else "0.3"  # Nobody answers a second request.
        destination = destination_for(OTEL_EXPORTER_OTLP_ENDPOINT=url, OTEL_EXPORTER_OTLP_TIMEOUT=timeout)
        result = flush(destination, span())
    assert (result.sent, result.spooled) == (sent, 1 - sent)


@pytest.mark.parametrize(("max_idle_seconds", "connections"), [(0, 2), (1e6, 1)])
def test_a_connection_that_has_long_lain_idle_is_not_trusted(monkeypatch, max_idle_seconds, connections):
    def serve():
        with suppress(OSError):
            for _ in range(connections):
                with server.accept()[0] as connection:
                    accepted.append(connection)
                    while connection.recv(9999):
                        connection.sendall(b"HTTP/1.1 204 No Content\r\n\r\n")

    monkeypatch.setattr("turntrace.destinations.delivery.client.MAX_IDLE_SECONDS", max_idle_seconds)
    accepted = []
    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=serve, daemon=True).start()
        url = f"http://127.0.0.1:{server.getsockname()[1]}"
        with closing(Client(Endpoint(url=url))) as client:
            assert [client.request("GET", url).status for _ in range(2)] == [204, 204]
    assert len(accepted) == connections


def test_a_connection_is_not_used_again_after_more_than_an_answer():
    read = Answer(lambda: b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n{}")
    assert (read.read(max_bytes=5).body, read.is_last) == (b"", True)


@pytest.mark.parametrize("headers", [{"a": "private\r\nb: c"}, {"a\nb": "private"}, {"a": "private€"}])
def test_a_header_that_http_cannot_hold_is_neither_sent_nor_quoted(otlp, headers):
    with pytest.raises(RequestFailed, match="HTTP does not allow") as raised:
        Client(Endpoint(url=otlp.url, headers=headers)).request("GET", otlp.url)
    assert "private" not in str(raised.value) and not otlp.requests
