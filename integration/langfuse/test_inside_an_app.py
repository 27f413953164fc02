"""Our requests beside the tools that watch an app's own, and over TLS."""

import select
import socket
import ssl
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from socketserver import TCPServer

import pytest
import trustme

from tests.destinations.destinations import destination_for, flush, span
from tests.support import OtlpReceiver
from turntrace.util.runtime import runtime

WATCHED = """
import os, urllib.request
import freezegun, responses, sentry_sdk, time_machine, vcr
from opentelemetry.instrumentation.requests import RequestsInstrumentor
from opentelemetry.instrumentation.urllib import URLLibInstrumentor
from opentelemetry.instrumentation.urllib3 import URLLib3Instrumentor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
import turntrace

url = os.environ["OTEL_EXPORTER_OTLP_ENDPOINT"]
seen, crumbs, provider = InMemorySpanExporter(), [], TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(seen))
for instrumentor in (RequestsInstrumentor, URLLibInstrumentor, URLLib3Instrumentor):
    instrumentor().instrument(tracer_provider=provider)

class Nowhere(sentry_sdk.transport.Transport):
    def capture_envelope(self, envelope):
        pass

sentry_sdk.init(
    "http://key@sentry.invalid/1",
    transport=Nowhere,
    auto_enabling_integrations=False,
    before_breadcrumb=lambda crumb, hint: crumbs.append(crumb),
)

def deliver(name):
    turntrace.record_usage(name, cost=0)
    result = turntrace.flush(60)["otlp"]
    assert result.ok, (name, result)

with vcr.use_cassette("cassette.yaml") as cassette:
    deliver("vcr")
    assert len(cassette) == 0
with responses.RequestsMock() as mock:
    deliver("responses")
    assert len(mock.calls) == 0
with freezegun.freeze_time("2040-01-01"):
    deliver("freezegun")
with time_machine.travel(0, tick=False):
    deliver("time-machine")
assert not seen.get_finished_spans() and not crumbs

own = urllib.request.Request(f"{url}/v1/logs", b"", {"Content-Type": "application/x-protobuf"})
with urllib.request.urlopen(own) as answer:
    answer.read()
assert seen.get_finished_spans() and crumbs, ("the tools must see the app's own request", crumbs)
"""

FROZEN_FROM_THE_START = """
import freezegun, turntrace
with freezegun.freeze_time("2040-01-01"):
    turntrace.record_usage("m", cost=0)
    result = turntrace.flush(1)["otlp"]
    print(result.ok, result.dropped)
"""


class Flaky(OtlpReceiver):
    """Fails every other request, so that each flush has to wait and retry."""

    def respond(self, request):
        refuse = request.path.endswith("traces") and len(self.requests) % 2
        return (503, b"") if refuse else super().respond(request)


def test_no_tracer_cassette_or_frozen_clock_touches_our_requests(launch):
    with Flaky() as otlp:
        launch(WATCHED, otlp, how="enabled")
    wanted = {f"chat {name}" for name in ("vcr", "responses", "freezegun", "time-machine")}
    assert sorted(each.name for each in otlp.spans) == sorted(wanted)
    ours = [each for each in otlp.requests if each.path.endswith("traces")]
    assert not {"traceparent", "sentry-trace", "baggage"} & {name for each in ours for name in each.headers}


def test_a_frozen_clock_cannot_hang_a_flush_to_a_hung_backend(launch, otlp):
    otlp.fail(hang=True, times=None)
    env = {"OTEL_EXPORTER_OTLP_TIMEOUT": "1000000", "TURNTRACE_SHUTDOWN_TIMEOUT": "0.1"}
    assert launch(FROZEN_FROM_THE_START, otlp, how="enabled", env=env).stdout == "False 0\n"


@pytest.fixture
def secure(tmp_path):
    """A receiver that asks for a client certificate, and the settings that satisfy it."""
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.configure_trust(context)
    context.verify_mode = ssl.CERT_REQUIRED
    client = authority.issue_cert("client.example")
    files = {
        "CERTIFICATE": authority.cert_pem,
        "CLIENT_CERTIFICATE": client.cert_chain_pems[0],
        "CLIENT_KEY": client.private_key_pem,
    }
    for name, pem in files.items():
        pem.write_to_path(tmp_path / name)
    with OtlpReceiver(tls=context) as otlp:
        yield otlp, {f"OTEL_EXPORTER_OTLP_{name}": str(tmp_path / name) for name in files}
    runtime.retire_senders()


def test_certificate_settings_are_honoured_and_an_unknown_server_is_refused(secure, monkeypatch):
    otlp, env = secure
    assert "is not trusted" in flush(destination_for(otlp), span()).error
    key = env["OTEL_EXPORTER_OTLP_CLIENT_KEY"]
    assert key in flush(destination_for(otlp, **env | {"OTEL_EXPORTER_OTLP_CERTIFICATE": key})).error
    assert flush(destination_for(otlp, **env)).sent == 1

    monkeypatch.setenv("REQUESTS_CA_BUNDLE", env.pop("OTEL_EXPORTER_OTLP_CERTIFICATE"))
    assert flush(destination_for(otlp, OTEL_EXPORTER_OTLP_HEADERS="n=2", **env), span()).sent == 1


def test_a_redirect_from_http_to_https_is_followed(secure, otlp):
    behind, env = secure
    otlp.fail(301, headers={"location": f"{behind.url}/v1/traces"})
    assert flush(destination_for(otlp, **env), span()).ok
    assert len(behind.spans) == 1


def test_https_goes_through_a_proxys_tunnel(secure, monkeypatch):
    otlp, env = secure
    with TCPServer(("127.0.0.1", 0), TunnelHandler) as proxy:
        proxy.target, proxy.seen = ("127.0.0.1", otlp.port), []
        threading.Thread(target=proxy.handle_request, daemon=True).start()
        monkeypatch.setenv("https_proxy", f"user:word@127.0.0.1:{proxy.server_address[1]}")
        monkeypatch.setenv("no_proxy", "")
        assert flush(destination_for(otlp, **env), span()).ok
    assert proxy.seen == [(f"127.0.0.1:{otlp.port}", "Basic dXNlcjp3b3Jk")]
    assert b"proxy-authorization" not in otlp.raw


class TunnelHandler(BaseHTTPRequestHandler):
    def do_CONNECT(self):
        self.server.seen.append((self.path, self.headers["proxy-authorization"]))
        self.send_response_only(200)
        self.end_headers()
        with socket.create_connection(self.server.target) as far, suppress(OSError):
            other = {far: self.connection, self.connection: far}
            while data := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
                other[ready].sendall(data)
