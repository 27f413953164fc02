"""`test`, `flush` and `status`."""

import json
import os
import socket
import ssl
import sys
import threading
import time
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path
from types import SimpleNamespace

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

import turntrace
from tests.support import Langfuse, OtlpReceiver
from turntrace.checks import langfuse_check
from turntrace.cli import installed
from turntrace.destinations.delivery.spool import batch_name, folders_of
from turntrace.otlp.encoding import encode_spans
from turntrace.settings.load import load_settings

from .stored import trip

WRONG = "-".join(("sk", "lf", "1" * 24))


def test_test_reaches_every_destination_and_links_to_the_trace(cli, send_to, langfuse, otlp):
    send_to(langfuse, otlp)
    os.environ["TURNTRACE_DESTINATIONS"] = "langfuse,otlp,local,app"
    result = cli("test")
    trace_id = otlp.one("invoke_agent").trace_id
    verdicts = [line.split()[:2] for line in result.lines if not line.startswith(" ")]
    assert verdicts == [["langfuse", "ok"], ["otlp", "ok"], ["local", "ok"], ["app", "skipped"]]
    assert f"{langfuse.url}/project/project-1/traces/{trace_id}" in result.out
    assert len(langfuse.spans) == 2 and trace_id in cli("show").out


def test_test_reads_back_from_a_server_in_legacy_write_mode(cli, send_to):
    with Langfuse(write_mode="legacy") as server:
        send_to(server)
        assert "read back" in cli("test").out


def test_a_wrong_key_fails_alone_and_is_not_shown(cli, send_to, langfuse, otlp):
    send_to(langfuse, otlp)
    os.environ["LANGFUSE_SECRET_KEY"] = WRONG
    first, second = cli("test", status=1).lines
    assert first.split()[:4] == ["langfuse", "FAILED", "wrong", "key:"] and "LANGFUSE_SECRET_KEY" in first
    assert second.split()[:2] == ["otlp", "ok"] and WRONG not in first


class Region(Langfuse):
    def respond(self, request):
        if request.headers.get("authorization") == f"Bearer {self.public_key}":
            return 403, {"message": "Invalid API key. Are you using an organization key?"}
        return super().respond(request)


def test_a_wrong_region_is_named_and_no_other_region_sees_the_secret_key(cli, send_to, monkeypatch):
    with Region() as named, Region() as home, Region() as third:
        named.secret_key = third.secret_key = "other"
        named.public_key = third.public_key = "pk-lf-other"
        regions = {"eu": named.url, "us": home.url, "hipaa": third.url}
        monkeypatch.setattr(langfuse_check, "REGIONS", regions)
        send_to(home)

        def verdict(**changes):
            home.requests.clear()
            os.environ.update(home.env | {"LANGFUSE_BASE_URL": named.url} | changes)
            return cli("test", status=1).out

        assert f"wrong region: the keys belong to {home.url}" in verdict()
        assert [each.headers["authorization"] for each in home.requests] == [f"Bearer {home.public_key}"]
        assert "names the wrong region" in verdict(LANGFUSE_PUBLIC_KEY="pk-lf-unknown")
        for changes in (
            {"LANGFUSE_PUBLIC_KEY": named.public_key, "LANGFUSE_SECRET_KEY": WRONG},
            {"LANGFUSE_PUBLIC_KEY": WRONG, "LANGFUSE_SECRET_KEY": WRONG},
            {"LANGFUSE_BASE_URL": third.url, "LANGFUSE_SECRET_KEY": WRONG},
        ):
            assert "wrong key" in verdict(**changes) and not home.requests
        del regions["eu"]  # Now it is the user's own server.
        assert "wrong key" in verdict(LANGFUSE_SECRET_KEY=WRONG) and not home.requests


def test_a_wrong_host_and_a_tls_fault_are_told_apart(cli, send_to, langfuse, otlp):
    send_to(langfuse)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        for url, fault in (
            (otlp.url, "wrong host"),
            (f"http://127.0.0.1:{unused.getsockname()[1]}", "wrong host"),
            (langfuse.url.replace("http:", "https:"), "TLS fault"),
        ):
            os.environ["LANGFUSE_BASE_URL"] = url
            assert fault in cli("test", status=1).out


def write_self_signed(certificate_file, key_file):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=stand-in")
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), critical=False)
        .sign(key, hashes.SHA256())
    )
    Path(certificate_file).write_bytes(certificate.public_bytes(Encoding.PEM))
    Path(key_file).write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))


def test_an_untrusted_certificate_is_a_tls_fault_whose_remedy_works(cli, send_to):
    write_self_signed("cert.pem", "key.pem")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("cert.pem", "key.pem")
    with Langfuse(tls=context) as server:
        send_to(server)
        assert "TLS fault" in (out := cli("test", status=1).out) and "REQUESTS_CA_BUNDLE" in out
        os.environ["REQUESTS_CA_BUNDLE"] = str(Path("cert.pem").absolute())
        cli("test")


def test_test_gives_up_on_a_silent_server_and_on_a_trace_that_never_shows(cli, send_to, langfuse, otlp):
    send_to(langfuse, otlp)
    otlp.fail(hang=True, times=None)
    langfuse.fail(200, path="/v1/traces")
    verdicts = [line.split()[1] for line in cli("test", "--timeout", "1", status=1).lines if line[0] != " "]
    assert verdicts == ["FAILED", "FAILED"]


def test_half_a_key_pair_fails_test_and_flush(cli):
    os.environ["LANGFUSE_PUBLIC_KEY"] = "pk-lf-1"
    assert "without LANGFUSE_SECRET_KEY" in cli("test", status=1).out
    assert "without LANGFUSE_SECRET_KEY" in cli("flush", status=1).err


def spool_a_trace():
    settings = load_settings({})
    folder, data = (
        folders_of(settings.destinations[0], settings.directory)["spans"],
        encode_spans(trip(), settings),
    )
    folder.create()
    folder.write(f"{batch_name(folder.now_ns(), 'a', 4, data)}.batch", data)


def test_flush_says_what_is_left_and_status_keeps_the_last_error(cli, send_to, otlp):
    send_to(otlp)
    spool_a_trace()
    assert "`turntrace flush` sends it" in cli("status").out
    otlp.fail(401, times=None)
    assert "sent 0 spans; 4 still spooled" in cli("flush", status=1).out
    status = cli("status")
    assert any("last error" in line and "401" in line for line in status.lines)
    assert "`turntrace flush` sends it" in status.out


def spool_for_tenants(launch, **servers):
    """Leave one span of each tenant in the spool. Return the entries."""
    entries = {name: {"otlp_endpoint": server.url} for name, server in servers.items()}
    for server in servers.values():
        server.fail(401, times=None)
    program = f"""
import turntrace
turntrace.instrument(tenants={entries}, dir={str(load_settings({}).directory)!r})
for name in {[*entries]}:
    with turntrace.context(tenant=name):
        turntrace.record_usage("gpt-4o-mini", input_tokens=1, output_tokens=1)
"""
    launch(program)
    for server in servers.values():
        server.faults.clear()
    return entries


@pytest.mark.parametrize("silent", ["backend", "lookup"])
def test_flush_has_one_time_limit_and_no_silence_holds_up_another(
    silent, cli, launch, send_to, otlp, monkeypatch
):
    over = threading.Event()

    def find(tenant):
        over.wait(8 if (tenant, silent) == ("stuck", "lookup") else 0)
        return entries[tenant]

    with OtlpReceiver() as stuck, OtlpReceiver() as healthy:
        entries = spool_for_tenants(launch, stuck=stuck, healthy=healthy)
        send_to(otlp)
        spool_a_trace()
        for server in (otlp, stuck):
            server.fail(hang=True, times=None)
        monkeypatch.setitem(sys.modules, "customers", SimpleNamespace(find=find))
        os.environ["TURNTRACE_TENANTS"] = "customers:find"
        began = time.monotonic()
        result = cli("flush", "--timeout", "3", status=1)
        over.set()
        assert time.monotonic() - began < 5.5
        assert "sent 1 span; 1 still spooled" in result.out and len(healthy.spans) == 1


@pytest.mark.parametrize("variable", ["TURNTRACE_TENANTS", "TURNTRACE_REDACT"])
@pytest.mark.parametrize(
    ("module", "is_there"),
    [
        *((each, True) for each in ("shop", "shop.hooks", "shop.plain.hooks", "json.decoder", "os.path")),
        *((each, False) for each in ("shpo", "shop.hoosk", "shop.hooks.json", ".shop")),
    ],
)
def test_status_looks_for_the_apps_modules_without_running_them(variable, module, is_there, cli):
    Path("shop/plain").mkdir(parents=True)
    for name in ("__init__", "hooks", "plain/hooks"):
        Path(f"shop/{name}.py").write_text("open('ran', 'w').close()")
    os.environ[variable] = f"{module}:find"
    problems = json.loads(cli("status", "--json").out)["problems"]
    assert any(variable in each and module in each for each in problems) != is_there
    assert not Path("ran").exists()


def test_a_backend_that_takes_no_scores_is_no_lasting_problem(cli, send_to, otlp):
    send_to(otlp)
    otlp.fail(404, path="/logs", times=None)
    turntrace.instrument()
    turntrace.score("thumb", 1, trace_id="ab" * 16)
    assert turntrace.flush(60)["otlp"].others_dropped == 1
    assert "last delivery" not in cli("status").out


def test_stranded_data_moves_only_when_the_user_says_so(cli, send_to, otlp):
    with OtlpReceiver() as earlier:
        send_to(earlier)
        spool_a_trace()
    send_to(otlp)
    (stranded,) = [each["id"] for each in json.loads(cli("status", "--json").out)["spool"] if each["spans"]]
    assert f"--adopt {stranded}" in cli("flush").err and not otlp.spans
    assert "no data is stranded" in cli("flush", "--adopt", "otlp-0", status=1).err
    assert "sent 4 spans" in cli("flush", "--adopt", stranded).out and len(otlp.spans) == 4


def test_status_says_where_each_setting_came_from_and_shows_no_secret(cli, send_to, langfuse):
    send_to(langfuse)
    Path("turntrace.toml").write_text(f'release = "r1"\n[telemetry_dev]\nbase_url = "{WRONG}x"')
    os.environ.update(
        OTEL_EXPORTER_OTLP_ENDPOINT="http://me:in-the-url@localhost:4318/?token=in-the-query",
        OTEL_EXPORTER_OTLP_HEADERS="x-team=in-a-header",
        TURNTRACE_USER_ID=WRONG,
        TURNTRACE_OTLP_PRIVACY="conversations",
    )
    trusted, result, as_json = cli("trust"), cli("status"), cli("status", "--json")
    sources = {each["name"]: each["source"] for each in json.loads(as_json.out)["settings"]}
    assert (sources["release"], sources["LANGFUSE_SECRET_KEY"]) == (
        os.path.abspath("turntrace.toml"),
        "environment",
    )
    assert "http://localhost:4318/v1/traces (conversations)" in result.out
    assert f"openai-agents {installed.versions()['openai-agents']}" in result.out
    everything = trusted.out + result.out + as_json.out + cli("setup", WRONG, status=2).err
    assert not [each for each in (langfuse.secret_key, WRONG, "in-the-", "in-a-header") if each in everything]


def test_status_shows_which_label_each_header_gives(cli):
    os.environ["TURNTRACE_LABEL_HEADERS"] = "x-org=tenant,x-user-id=user"
    assert "x-org=tenant,x-user-id=user" in cli("status").out


def install(name, version, entry_point=None):
    folder = Path("site", f"{name.replace('-', '_')}-{version}.dist-info")
    folder.mkdir(parents=True)
    (folder / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n")
    if entry_point:
        (folder / "entry_points.txt").write_text(f"[opentelemetry_instrumentor]\n{entry_point} = x:Y\n")


@pytest.fixture
def problems(cli, monkeypatch):
    def listed():
        monkeypatch.syspath_prepend("site")
        installed.versions.cache_clear()
        return "\n".join(json.loads(cli("status", "--json").out)["problems"])

    yield listed
    installed.versions.cache_clear()


def test_status_finds_each_usual_reason_for_silence_and_its_remedy_clears_it(cli, problems):
    install("openai-agents", "0.0.1")
    install("opentelemetry-distro", "0.60b0")
    install("openinference-instrumentation-openai", "1.0", "openai")
    install("opentelemetry-instrumentation-redis", "1.0", "redis")
    Path("turntrace.toml").write_text("scores = false")
    Path(".env").write_text("export TURNTRACE_RELEASE=1\n")
    os.environ.update(
        LANGFUSE_SECRET_KEY=WRONG,
        OTEL_EXPORTER_OTLP_ENDPOINT="http://localhost:4317",
        OTEL_SDK_DISABLED="true",
        TURNTRACE_SAMPLE_RATE="0",
    )
    found = problems()
    for reason in (
        "openai-agents 0.0.1 is not supported; run `pip install 'openai-agents>=",
        "LANGFUSE_SECRET_KEY is set without LANGFUSE_PUBLIC_KEY",
        "port 4317, which is usually gRPC's",
        "opentelemetry-distro is installed without its gRPC exporter",
        "add openai to OTEL_PYTHON_DISABLED_INSTRUMENTATIONS",
        "turntrace trust",
        "switched off by OTEL_SDK_DISABLED",
        "TURNTRACE_SAMPLE_RATE keeps no trace",
        ".env sets TURNTRACE_RELEASE",
    ):
        assert reason in found
    assert "redis" not in found

    cli("trust")
    os.environ.update(
        dict.fromkeys(
            ("LANGFUSE_SECRET_KEY", "OTEL_SDK_DISABLED", "TURNTRACE_SAMPLE_RATE", "TURNTRACE_RELEASE"), ""
        ),
        OTEL_EXPORTER_OTLP_ENDPOINT="http://localhost:4318",
        OTEL_EXPORTER_OTLP_PROTOCOL="http/protobuf",
        OTEL_PYTHON_DISABLED_INSTRUMENTATIONS="openai",
        TURNTRACE_DISABLE="openai-agents",
    )
    assert problems() == ""


def test_status_marks_a_credential_that_a_higher_source_passes_over(cli, send_to, otlp):
    cli("setup", "--otlp-endpoint", "http://localhost:4318", "--otlp-headers", "x-key=earlier")
    assert "not used" not in cli("status").out
    send_to(otlp)
    assert [line.split()[0] for line in cli("status").lines if "(not used)" in line] == ["otlp.headers"]
