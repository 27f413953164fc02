"""Where each remote destination is, and how to sign in. Both always come from one source."""

import re
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import SplitResult, parse_qsl, unquote, urlsplit

from turntrace.settings import distro, names, values
from turntrace.settings.destination_types import TYPES, DestinationType
from turntrace.settings.model import DestinationSettings, Endpoint
from turntrace.settings.sources import ENVIRONMENT, Given, Sources
from turntrace.settings.switch import tidy
from turntrace.util.printable import safe
from turntrace.util.urls import basic, login_header, place, without_login

LANGFUSE_CLOUD = "https://cloud.langfuse.com"
TELEMETRY_DEV = "https://api.telemetry.dev"
# Langfuse counts a resent span twice, so a batch that it may have taken is not given up soon.
LANGFUSE_ANSWER_SECONDS = 60.0
_LANGFUSE_KEYS = TYPES["langfuse"].needs
_LANGFUSE_ROUTE = "/api/public/otel"
_URL_RULE = "a URL must come from the same place as its key"
_ADDRESS_NAME = re.compile("base|ur[li](?![a-z])|host|endpoint|server|domain|addr|region", re.IGNORECASE)


def langfuse(sources: Sources) -> DestinationSettings | None:
    account = _account(sources, TYPES["langfuse"], "langfuse_base_url", LANGFUSE_CLOUD)
    if account is None:
        return None
    (public, secret), url, url_setting, keys_setting = account
    if public.startswith("sk-lf-") and not secret.startswith("sk-lf-"):
        sources.complain(f"{keys_setting} are the wrong way round, so nothing is sent to Langfuse")
        return None
    # People paste the address of the OTLP route, or of a project's page.
    path = re.sub(r"(/api/public|/project/).*", "", url.path).rstrip("/")
    base = without_login(url)._replace(path=path, query="").geturl()
    route = sources.get("langfuse_otel_traces_export_path", values.text, "") or f"{_LANGFUSE_ROUTE}/v1/traces"
    # On this machine, gzip would cost CPU and save nothing.
    compression = "none" if url.hostname in ("localhost", "127.0.0.1", "::1") else "gzip"
    traces = Endpoint(
        url=f"{base}/{route.strip('/')}",
        headers={"authorization": basic(public, secret), "x-langfuse-ingestion-version": "4"},
        timeout=sources.get("langfuse_timeout", values.interval, 15.0),
        answer_timeout=LANGFUSE_ANSWER_SECONDS,
        max_ingestion_bytes=sources.get("langfuse_max_ingestion_batch_bytes", values.size, None),
        max_fallback_bytes=sources.get("langfuse_max_fallback_total_bytes", values.size, None),
        compression=sources.get("langfuse_otel_compression", values.one_of("none", "gzip"), compression),  # type: ignore[arg-type]
        url_setting=url_setting,
        credentials_setting=keys_setting,
    )
    return DestinationSettings(
        name="langfuse", kind="langfuse", traces=traces, base_url=base, public_key=public
    )


def telemetry_dev(sources: Sources) -> DestinationSettings | None:
    account = _account(sources, TYPES["telemetry-dev"], "telemetry_dev_base_url", TELEMETRY_DEV)
    if account is None:
        return None
    (key,), url, url_setting, key_setting = account
    traces, logs = (
        Endpoint(
            url=_for_signal(without_login(url), signal).geturl(),
            headers={"authorization": f"Bearer {key}"},
            url_setting=url_setting,
            credentials_setting=key_setting,
        )
        for signal in ("traces", "logs")
    )
    return DestinationSettings(name="telemetry-dev", kind="telemetry-dev", traces=traces, logs=logs)


def _account(
    sources: Sources, row: DestinationType, url_key: str, default_url: str
) -> tuple[list[str], SplitResult, str, str] | None:
    """Return a vendor's keys and URL, and the names of the settings that gave them."""
    first = sources.find(*row.needs)
    if first is None:
        return None
    so = f"nothing is sent to {row.title}"
    given = [sources.find(key, rank=first.rank) for key in row.needs]
    for key, each in zip(row.needs, given, strict=True):
        if each is None:
            missing = names.VARIABLES[key][0] if first.name.isupper() else key
            sources.complain(f"{first} is set without {missing}, so {so}")
            return None
    own_url = sources.find(url_key, rank=first.rank)
    if own_url is None and (other := other_server(sources, url_key, default_url)):
        # The default host is a public cloud, which is plainly not where this user wants the data.
        if other.key:
            sources.complain(f"{other} is set apart from {first}, and {_URL_RULE}, so {so}")
        else:
            meant = names.VARIABLES[url_key][0] if other.rank == ENVIRONMENT else url_key
            problem = safe(f"{other} is not a setting")
            sources.problems[:] = [each for each in sources.problems if not each.startswith(problem)]
            sources.complain(f"{problem} and {meant} is not set, so {so}")
        return None
    for rank in range(first.rank):
        stray = sources.find(url_key, rank=rank)
        if stray and own_url and stray.value != own_url.value:
            sources.complain(f"{stray} is set apart from {first}, and {_URL_RULE}, so it is ignored")
    url = sources.read(own_url, values.url, None, so) if own_url else urlsplit(default_url)
    secrets = [sources.read(each, values.key, "", so) for each in given]
    if url is None or not all(secrets):
        return None
    return secrets, url, str(own_url or names.VARIABLES[url_key][0]), " and ".join(map(str, given))


def other_server(sources: Sources, url_key: str, default_url: str) -> Given | None:
    """Return anything that points to a server other than a vendor's default, even under a wrong name."""
    vendor = url_key.removesuffix("_base_url").replace("_", "")
    misnamed = (
        each
        for each in sources.unknown
        if (_ADDRESS_NAME.search(each.name) or "://" in str(each.value))
        # In code and files, a bare `host` or `base_url` can only be meant for us.
        and (
            names.is_about(vendor, each.name) or (each.rank != ENVIRONMENT and _ADDRESS_NAME.match(each.name))
        )
    )
    for given in (*sources.find_all(url_key), *misnamed):
        written = "" if given.value is None else tidy(str(given.value))
        if written.lower().rstrip("/") not in ("", default_url):
            return given
    return None


def otlp_destination(sources: Sources) -> DestinationSettings | None:
    address, traces = otlp_option(sources, "traces", "endpoint"), otlp(sources, "traces")
    if address is None or traces is None:
        return None
    return DestinationSettings(
        name="otlp", kind="otlp", traces=traces, logs=otlp(sources, "logs", address.rank)
    )


def otlp_option(sources: Sources, signal: str, option: str, rank: int | None = None) -> Given | None:
    return sources.find(f"otlp_{signal}_{option}", f"otlp_{option}", rank=rank)


def otlp(sources: Sources, signal: str, rank: int | None = None) -> Endpoint | None:
    address = otlp_option(sources, signal, "endpoint", rank)
    so = "nothing is sent to it"
    url = sources.read(address, values.url, None, so)
    if address is None or url is None:
        return None
    given_headers = otlp_option(sources, signal, "headers", address.rank)
    headers = sources.read(given_headers, values.headers, None, "nothing is sent over OTLP")
    if given_headers is not None and headers is None:
        return None
    stray = otlp_option(sources, signal, "headers")
    if stray and not given_headers and not otlp_option(sources, signal, "endpoint", stray.rank):
        sources.complain(f"{stray} is ignored: headers must come from the same place as {address}")
    headers = (login_header(url) if url.username else {}) | (headers or {})
    if address.key == "otlp_endpoint":
        url = _for_signal(url, signal)

    def file(option: str) -> str | None:
        path = sources.path(otlp_option(sources, signal, option, address.rank))
        return None if path is None else str(path)

    compression = otlp_option(sources, signal, "compression")
    return Endpoint(
        url=without_login(url).geturl(),
        headers=headers,
        timeout=sources.read(otlp_option(sources, signal, "timeout"), values.otlp_timeout, 15.0),
        answer_timeout=LANGFUSE_ANSWER_SECONDS if signal == "traces" and _LANGFUSE_ROUTE in url.path else 0.0,
        compression=sources.read(compression, values.one_of("none", "gzip", "deflate"), "none"),  # type: ignore[arg-type]
        certificate=file("certificate"),
        client_certificate=file("client_certificate"),
        client_key=file("client_key"),
        url_setting=str(address),
        credentials_setting=str(given_headers or names.VARIABLES["otlp_headers"][0]),
    )


def speaks_grpc(sources: Sources) -> bool:
    """Return whether the OTLP endpoint for traces takes gRPC."""
    address, protocol = (otlp_option(sources, "traces", option) for option in ("endpoint", "protocol"))
    if address is None:
        return False
    if protocol is not None:
        return (
            sources.read(protocol, values.one_of("http/protobuf", "http/json", "http", "grpc"), "") == "grpc"
        )
    # Under the distro, gRPC's own port means that the user relies on the distro's default.
    return distro.is_present() and str(address.value).strip().rstrip("/").endswith(":4317")


def is_same_project(otlp_traces: Endpoint, langfuse_traces: Endpoint) -> bool:
    """Return whether an OTLP endpoint is the configured Langfuse. With other keys it is another project."""
    route = place(langfuse_traces.url).removesuffix("/v1/traces")
    login = langfuse_traces.headers["authorization"]
    same_login = otlp_traces.headers.get("authorization", login) == login
    return same_login and place(otlp_traces.url).startswith(route)


def is_langfuse(otlp_traces: Endpoint) -> bool:
    return _LANGFUSE_ROUTE in otlp_traces.url


def credentials(sources: Sources) -> frozenset[str]:
    """Return every secret in any source, in use or not."""
    found: set[str] = set()
    for layer in sources.layers:
        for given in layer.values():
            with suppress(values.Invalid):
                found.update(_secrets_in(given))
        if all(key in layer for key in _LANGFUSE_KEYS):
            with suppress(values.Invalid):
                found.add(basic(*(values.text(layer[key].value) for key in _LANGFUSE_KEYS)).split()[1])
    return frozenset(filter(None, found))


def _secrets_in(given: Given) -> Iterator[str]:
    if names.is_secret(given.key) and given.key.endswith("_headers"):
        for name, value in values.pairs(given.value).items():
            # Headers also carry routing, such as a project's name, which must stay readable in traces.
            if re.search("auth|key|token|secret|pass|cookie|sign|credential", name, re.IGNORECASE) or (
                len(value) >= 16 and not re.search("project|dataset|name|agent|type", name, re.IGNORECASE)
            ):
                yield value.strip().rpartition(" ")[2]
    elif names.is_secret(given.key):
        yield values.text(given.value)
    elif names.is_url(given.key):
        url = values.url(given.value)
        yield unquote(url.password or url.username or "")
        yield from (value for _, value in parse_qsl(url.query) if len(value) >= 12)


def _for_signal(url: SplitResult, signal: str) -> SplitResult:
    return url._replace(path=f"{url.path.rstrip('/').removesuffix('/v1/traces')}/v1/{signal}")
