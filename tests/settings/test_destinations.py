import base64
import os
import sys
from types import SimpleNamespace

import pytest

from turntrace.settings import distro

SECRET = "-".join(("sk", "lf", "0" * 20))
KEYS = {"LANGFUSE_PUBLIC_KEY": "pk-lf-1", "LANGFUSE_SECRET_KEY": SECRET}
LANGFUSE = KEYS | {"LANGFUSE_BASE_URL": "http://localhost:3000"}
OTLP = {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://localhost:4318"}
LOGIN = base64.b64encode(f"pk-lf-1:{SECRET}".encode()).decode()


def test_each_configured_destination_is_on_with_only_its_own_credentials(load):
    load(**LANGFUSE, **OTLP, OTEL_EXPORTER_OTLP_HEADERS="X-Api-Key=a%20b, x-n=1", TELEMETRY_DEV_API_KEY="td")
    assert {name: (each.traces.url, each.traces.headers) for name, each in load.to.items()} == {
        "langfuse": (
            "http://localhost:3000/api/public/otel/v1/traces",
            {"authorization": f"Basic {LOGIN}", "x-langfuse-ingestion-version": "4"},
        ),
        "otlp": ("http://localhost:4318/v1/traces", {"x-api-key": "a b", "x-n": "1"}),
        "telemetry-dev": ("https://api.telemetry.dev/v1/traces", {"authorization": "Bearer td"}),
    }


@pytest.mark.parametrize(
    "typed",
    [
        "HTTP://LocalHost:3000/",
        "http://localhost:3000/api/public/otel",
        "'http://localhost:3000/project/p/traces?a=b'",
    ],
)
def test_langfuse_url_is_reduced_to_its_base(load, typed):
    load(**KEYS, LANGFUSE_HOST=typed)
    assert load.to["langfuse"].base_url == "http://localhost:3000"


@pytest.mark.parametrize(
    ("given", "traces", "logs"),
    [
        ({"OTEL_EXPORTER_OTLP_ENDPOINT": "http://h/p/"}, "http://h/p/v1/traces", "http://h/p/v1/logs"),
        ({"OTEL_EXPORTER_OTLP_ENDPOINT": "http://h/v1/traces/"}, "http://h/v1/traces", "http://h/v1/logs"),
        ({"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": "http://h/in"}, "http://h/in", None),
        (
            {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://h", "OTEL_LOGS_EXPORTER": "none"},
            "http://h/v1/traces",
            None,
        ),
    ],
)
def test_otlp_urls(load, given, traces, logs):
    load(**given)
    assert (load.to["otlp"].traces.url, getattr(load.to["otlp"].logs, "url", None)) == (traces, logs)


@pytest.mark.parametrize("typed", ["10", "10000"])
def test_otlp_timeout_is_seconds_or_milliseconds(load, typed):
    load(**OTLP, OTEL_EXPORTER_OTLP_TIMEOUT=typed)
    assert load.to["otlp"].traces.timeout == 10


@pytest.mark.parametrize(
    ("given", "named"),
    [
        ({"LANGFUSE_SECRET_KEY": SECRET}, "LANGFUSE_PUBLIC_KEY"),
        ({"LANGFUSE_PUBLIC_KEY": "pk-lf-1"}, "LANGFUSE_SECRET_KEY"),
        ({"LANGFUSE_PUBLIC_KEY": SECRET, "LANGFUSE_SECRET_KEY": "pk-lf-1"}, "wrong way round"),
        (KEYS | {"LANGFUSE_HOST": SECRET}, "LANGFUSE_HOST"),
        (KEYS | {"LANGFUSE_BASE_URL": "localhost:3000"}, "LANGFUSE_BASE_URL"),
        (OTLP | {"OTEL_EXPORTER_OTLP_HEADERS": f"authorization={SECRET}%0Ax"}, "OTEL_EXPORTER_OTLP_HEADERS"),
        (OTLP | {"OTEL_EXPORTER_OTLP_HEADERS": f"key=“{SECRET}”"}, "OTEL_EXPORTER_OTLP_HEADERS"),
        (OTLP | {"OTEL_EXPORTER_OTLP_HEADERS": f"Bearer {SECRET}"}, "OTEL_EXPORTER_OTLP_HEADERS"),
        ({"TURNTRACE_DESTINATIONS": "otlp"}, "OTEL_EXPORTER_OTLP_ENDPOINT"),
        (LANGFUSE | {"TURNTRACE_DESTINATIONS": "locl"}, "TURNTRACE_DESTINATIONS"),
    ],
)
def test_a_faulty_destination_gets_one_warning_and_traces_are_kept_quietly(load, given, named):
    load(**given)
    assert [(name, each.prints) for name, each in load.to.items()] == [("local", False)]
    assert len(load.warnings) == 1 and named in load.warnings[0] and SECRET not in load.warnings[0]


@pytest.mark.parametrize(
    ("given", "names"),
    [
        (LANGFUSE | OTLP | {"TURNTRACE_DESTINATIONS": "Local, LANGFUSE"}, ["local", "langfuse"]),
        (LANGFUSE | {"TURNTRACE_DESTINATIONS": "none"}, []),
        (LANGFUSE | {"TURNTRACE_KEEP_LOCAL": "true"}, ["langfuse", "local"]),
        (LANGFUSE | OTLP | {"LANGFUSE_TRACING_ENABLED": "False"}, ["otlp"]),
        (OTLP | {"OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}, ["app"]),
        ({"OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}, ["local"]),
        (LANGFUSE | {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://localhost:3000/api/public/otel"}, ["langfuse"]),
        (
            LANGFUSE | {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://other:project@localhost:3000/api/public/otel"},
            ["langfuse", "otlp"],
        ),
        (LANGFUSE | {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:3000/api/public/otel"}, ["langfuse"]),
        (
            KEYS | {"OTEL_EXPORTER_OTLP_ENDPOINT": "https://cloud.langfuse.com:443/api/public/otel"},
            ["langfuse"],
        ),
        ({"tracer_provider": object()}, ["app"]),
        ({"exporters": [SimpleNamespace(export=print)] * 2}, ["exporter-1", "exporter-2"]),
    ],
)
def test_which_destinations_are_on(load, given, names):
    load(**given)
    assert (list(load.to), load.warnings) == (names, [])


@pytest.mark.parametrize(
    ("users_own", "name", "metrics"),
    [
        (OTLP, "otlp", False),
        (OTLP | {"OTEL_METRICS_EXPORTER": "otlp"}, "otlp", True),
        (OTLP | {"OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}, "app", False),
        ({"OTEL_EXPORTER_OTLP_ENDPOINT": "http://localhost:4317"}, "app", False),
    ],
)
def test_what_the_distro_writes_by_itself_is_not_the_users_choice(
    load, monkeypatch, users_own, name, metrics
):
    monkeypatch.setitem(sys.modules, "opentelemetry.distro", sys)
    os.environ.update(users_own, PYTHONPATH="launcher")
    for signal in ("TRACES", "METRICS", "LOGS"):
        os.environ.setdefault(f"OTEL_{signal}_EXPORTER", "otlp")
    os.environ.setdefault("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")
    assert (load().metrics is not None, list(load.to)) == (metrics, [name])

    # A child, which may not load the distro, gets them in the order of a shell's hash table.
    distro.remember()
    monkeypatch.delitem(sys.modules, "opentelemetry.distro")
    for variable in sorted(each for each in os.environ if each.startswith(("OTEL_", "PYTHONPATH"))):
        os.environ[variable] = os.environ.pop(variable)
    assert (load().metrics is not None, list(load.to)) == (metrics, [name])


def test_the_users_exporters_count_though_a_pythonpath_comes_before_them(load, monkeypatch):
    monkeypatch.setitem(sys.modules, "opentelemetry.distro", sys)
    os.environ.pop("PYTHONPATH", None)
    os.environ.update(PYTHONPATH="app", OTEL_TRACES_EXPORTER="otlp", OTEL_METRICS_EXPORTER="otlp", **OTLP)
    os.environ.update(OTEL_LOGS_EXPORTER="otlp", OTEL_EXPORTER_OTLP_PROTOCOL="grpc")
    assert load().metrics is not None and list(load.to) == ["otlp"]


def test_sampling_spares_local_and_the_otel_sampler_is_for_otlp_and_app(load):
    everywhere = LANGFUSE | OTLP | {"TURNTRACE_DESTINATIONS": "langfuse,otlp,app,local"}
    load(**everywhere, OTEL_TRACES_SAMPLER="parentbased_traceidratio", OTEL_TRACES_SAMPLER_ARG="0.25")
    assert [(d.sample_rate, d.follows_parent) for d in load.to.values()] == [
        (1, 0),
        (0.25, 1),
        (0.25, 1),
        (1, 0),
    ]
    load(LANGFUSE_SAMPLE_RATE="0.5")
    assert [(d.sample_rate, d.follows_parent) for d in load.to.values()] == [(0.5, 0)] * 3 + [(1, 0)]


def test_credentials_of_unused_destinations_are_known_for_masking_but_routing_is_not(load):
    settings = load(
        **LANGFUSE,
        TURNTRACE_DESTINATIONS="local",
        OTEL_EXPORTER_OTLP_ENDPOINT="http://me:in%2Furl@h",
        OTEL_EXPORTER_OTLP_HEADERS="Authorization=Bearer abc123,x-project-name=customer-support-agent",
        TURNTRACE_LABEL_HEADERS="x-auth-session=session,x-plan=metadata.customer_plan",
    )
    assert settings.credentials == {"pk-lf-1", SECRET, LOGIN, "in/url", "abc123"}


def test_the_exporter_variables_take_opentelemetry_s_long_name_and_refuse_a_switch(load):
    settings = load(**OTLP, OTEL_METRICS_EXPORTER="otlp_proto_http", OTEL_LOGS_EXPORTER="false")
    assert settings.metrics.url == "http://localhost:4318/v1/metrics"
    assert len(load.warnings) == 1 and "OTEL_LOGS_EXPORTER must be otlp, none" in load.warnings[0]


@pytest.mark.parametrize(
    "name",
    [
        *("LANGFUSE_BASEURL", "LANGFUSE_URL", "LANGFUSE_ENDPOINT", "LANGFUSE_HOTS", "LANGFUZE_HOST"),
        *(
            "LANG_FUSE_BASE_URL",
            "NEXT_PUBLIC_LANGFUSE_HOST",
            "TURNTRACE_LANGFUSE_BASE_URL",
            "\ufeffLANGFUSE_HOST",
        ),
        *("langfuse_url", "host", "base_url"),
    ],
)
def test_keys_beside_a_misnamed_url_do_not_go_to_the_cloud(load, name):
    load(**KEYS, **{name: "http://localhost:3000"})
    assert list(load.to) == ["local"]
    assert len(load.warnings) == 1 and "nothing is sent to Langfuse" in load.warnings[0]


def test_nor_does_a_key_for_telemetry_dev(load):
    load(TELEMETRY_DEV_API_KEY="td", TELEMETRY_DEV_HOST="localhost")
    assert list(load.to) == ["local"] and "TELEMETRY_DEV_BASE_URL is not set" in load.warnings[0]


@pytest.mark.parametrize(
    "given",
    [
        {"LANGSMITH_ENDPOINT": "http://h", "LANGFLOW_HOST": "h", "HOST": "h", "LANGFUSE_DEBUG": "true"},
        {"LANGFUSE_URL": "https://cloud.langfuse.com/", "LANGFUSE_ENDPOINT": ""},
    ],
)
def test_other_variables_leave_the_default_host_alone(load, given):
    load(**KEYS, **given)
    assert load.to["langfuse"].base_url == "https://cloud.langfuse.com"
