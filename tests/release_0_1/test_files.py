"""The files that 0.1.0 stored open whole."""

import base64
import hashlib
import json
import shutil
import time
from pathlib import Path

import pytest

from tests.support import Reply, Usage
from tests.support.snapshots import spans_in

FILES = Path(__file__).with_name("files")
LOOP, REFUSED = "718e086d8e6003cc35a6084fee1d79bb", "8c8091c91152d020d42c0f21e77af6a1"


def command(launch, *arguments, servers=(), env=None):
    done = launch(["-m", "turntrace", *arguments], *servers, how="untraced", env=env)
    assert done.stderr == ""
    return done.stdout


@pytest.mark.parametrize("indexed", [True, False], ids=["with its index", "without"])
def test_the_store_opens_whole(launch, indexed):
    ignored = None if indexed else shutil.ignore_patterns("*.index")
    store = launch.directory / "traces-v1"
    shutil.copytree(FILES / "traces-v1", store, ignore=ignored, copy_function=shutil.copyfile)

    listed = json.loads(command(launch, "list", "--json"))
    assert [(row["trace_id"], row["session"], row["outcome"], row["cost"]) for row in listed] == [
        (REFUSED, "chat-2", "error", None),
        (LOOP, "chat-1", "ok", 0.0057),
    ]
    [usage] = json.loads(command(launch, "usage", "--json"))
    totals = {"calls": 3, "errors": 1, "input_tokens": 2200, "cache_read_tokens": 1000, "output_tokens": 120}
    assert usage.items() >= (totals | {"model": "acme-large", "cost": 0.0057, "cache_saving": 0.0027}).items()

    shown = [span for each in (LOOP, REFUSED) for span in json.loads(command(launch, "show", each, "--json"))]
    keys = ("trace_id", "name", "start_ns", "end_ns", "attributes")
    written = spans_in(*FILES.glob("traces-v1/*.otlp"))
    assert len(written) == 5
    assert {span["span_id"]: [span[key] for key in keys] for span in shown} == {
        span.span_id: [getattr(span, key) for key in keys] for span in written
    }
    drawn = command(launch, "show", LOOP)
    for text in ("execute_tool lookup", "Weather here?", '{"city": "Oslo"}', "It is sunny.", "$0.00570"):
        assert text in drawn


def spool_address(kind, url, headers):
    return f"{kind}-{hashlib.sha256(ascii((url, sorted(headers.items()))).encode()).hexdigest()[:16]}"


def copy_spool(directory, otlp, langfuse):
    """Copy the spool as 0.1.0 would have named it, had it just failed to reach these servers."""
    login = base64.b64encode(f"{langfuse.public_key}:{langfuse.secret_key}".encode()).decode()
    for folder in (FILES / "spool/v1").iterdir():
        kind = folder.name.partition("-")[0]
        if kind == "otlp":
            server, headers = otlp, {"x-project": "bot"}
            route = "/v1/logs" if folder.suffix == ".logs" else "/v1/traces"
        else:
            server, route = langfuse, "/api/public/otel/v1/traces"
            headers = {"authorization": f"Basic {login}", "x-langfuse-ingestion-version": "4"}
        assert folder.stem == spool_address(kind, (folder / "origin").read_text() + route, headers)
        copy = directory / "spool/v1" / (spool_address(kind, server.url + route, headers) + folder.suffix)
        copy.mkdir(parents=True)
        (copy / "origin").write_text(server.url)
        shutil.copyfile(folder / "error", copy / "error")
        for batch in sorted(folder.glob("*.batch")):
            shutil.copyfile(batch, copy / f"{time.time_ns():020d}{batch.name[20:]}")


def spooled(pattern):
    return sorted(FILES.glob(f"spool/v1/{pattern}/*.batch"))


def contents(spans):
    return {
        span.span_id: (span.trace_id, span.parent_id, span.name, span.start_ns, span.end_ns, span.attributes)
        for span in spans
    }


@pytest.mark.parametrize("sender", ["flush", "the next program"])
def test_the_spool_is_delivered_whole(launch, otlp, langfuse, sender):
    copy_spool(launch.directory, otlp, langfuse)
    env = {"OTEL_EXPORTER_OTLP_HEADERS": "x-project=bot"}
    if sender == "flush":
        command(launch, "flush", servers=(otlp, langfuse), env=env)
    else:
        launch("import turntrace; turntrace.flush(60)", otlp, langfuse, how="enabled", env=env)

    for kind, backend in (("otlp", otlp), ("langfuse", langfuse)):
        assert len(backend.spans) == 5
        assert contents(backend.spans) == contents(spans_in(*spooled(f"{kind}-*.spans")))
    assert [log.name for log in otlp.logs] == ["session_start", "session_shutdown"]
    scores = [json.loads(line) for batch in spooled("*.scores") for line in batch.read_text().splitlines()]
    assert len(scores) == 6
    assert {each["id"]: each for each in langfuse.scores} == {each["id"]: each for each in scores}
    [image], [batch] = langfuse.media.values(), spooled("*.media")
    assert image["bytes"] == base64.b64decode(json.loads(batch.read_text())["data"])
    assert image["traceId"] == LOOP and "report" in image
    assert not list(launch.directory.rglob("*.batch"))


@pytest.mark.parametrize("trusted", [True, False], ids=["trusted", "without the record"])
def test_the_settings_prices_and_trust_record_count(launch, model, otlp, langfuse, trusted):
    config = launch.home / ".config/turntrace"
    (config / "trusted").mkdir(parents=True)
    saved = (FILES / "user.toml").read_text()
    saved = saved.replace("http://127.0.0.1:3000", langfuse.url).replace("http://127.0.0.1:4318", otlp.url)
    (config / "turntrace.toml").write_text(saved)
    (config / "turntrace.toml").chmod(0o600)
    project = shutil.copyfile(FILES / "project.toml", launch.cwd.resolve() / "turntrace.toml")
    shutil.copyfile(FILES / "prices.toml", launch.cwd / "prices.toml")
    if trusted:
        shutil.copyfile(
            FILES / "trust-record", config / "trusted" / hashlib.sha256(bytes(project)).hexdigest()
        )

    model.script = [
        Reply("Sunny.", usage=Usage(input=1000, cache_read=1000, output=100)),
        Reply("Sunny.", usage=Usage(input=300_000, output=1000)),
        Reply("Sunny.", usage=Usage(input=10, output=10)),
    ]
    program = """
        import os, httpx
        messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Weather?"}]
        for name in ("acme-large", "acme-large", "llama-9"):
            url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
            httpx.post(url, json={"model": name, "messages": messages})
    """
    done = launch(program, model)

    assert all(request.headers["x-project"] == "bot" for request in otlp.requests)
    assert len(otlp.spans) == len(langfuse.spans) == len(spans_in(*launch.directory.glob("traces-v1/*.otlp")))
    for sent in (otlp.raw, langfuse.raw):
        assert b"Weather?" in sent and b"Sunny." in sent and b"Be brief." not in sent
    assert (b"Be brief." in launch.stored()) == trusted
    labels = [(span.get("langfuse.environment"), span.get("langfuse.trace.tags")) for span in otlp.spans]
    costs = [span.get("gen_ai.usage.cost") for span in otlp.spans]
    if trusted:
        assert labels == [("staging", ["nightly"])] * 3
        assert costs == pytest.approx([0.0048, 1.8225, 0])
        assert done.stderr == ""
    else:
        assert labels == [(None, None)] * 3
        assert "turntrace trust" in done.stderr
