"""Model calls through `http.client` and `urllib.request`, and clients that no tap reads."""

import http.client
import json
import urllib.error
import urllib.request
from urllib.parse import urlsplit

import pytest

import turntrace
from tests.transports.checks import outcome, the_call, tokens

ASK = {"model": "gpt-4o", "messages": [{"role": "user", "content": "Hi"}]}
STREAM = ASK | {"stream": True, "stream_options": {"include_usage": True}}


def post(model, body):
    return urllib.request.urlopen(f"{model.url}/v1/chat/completions", json.dumps(body).encode())


def read_into(response):
    buffer, data = bytearray(50), b""
    while count := response.readinto(buffer):
        data += buffer[:count]
    return data


READERS = {
    "read": lambda response: response.read(),
    "pieces": lambda response: b"".join(iter(lambda: response.read(7), b"")),
    "read1": lambda response: b"".join(iter(response.read1, b"")),
    "lines": b"".join,
    "readinto": read_into,
}


@pytest.mark.parametrize("body", [ASK, STREAM])
@pytest.mark.parametrize("how", READERS)
def test_every_way_of_reading_gives_one_whole_call(model, captured, body, how):
    with post(model, body) as response:
        assert b'"usage"' in READERS[how](response)
    call = the_call(captured)
    assert outcome(call) == "ok" and tokens(call)[3] > 0
    assert ("turntrace.time_to_first_token" in call.attributes) == (body is STREAM)


def test_a_stream_that_is_closed_early_is_cancelled(model, captured):
    with post(model, STREAM) as response:
        response.readline()
    assert outcome(the_call(captured)) == "cancelled"


def test_a_connection_that_is_closed_unanswered_cancels_its_call(model, captured):
    connection = http.client.HTTPConnection(urlsplit(model.url).netloc)
    connection.request("POST", "/v1/chat/completions", json.dumps(ASK))
    connection.close()
    assert outcome(the_call(captured)) == "cancelled"


def test_uninstrument_takes_the_watch_off():
    turntrace.instrument()
    turntrace.uninstrument()
    assert not hasattr(http.client.HTTPConnection.endheaders, "__wrapped__")


def test_nothing_is_loaded_or_patched_until_the_first_model_call(launch, otlp, model):
    program = f"""
import json, signal, sys, urllib.error, urllib.request
try:
    urllib.request.urlopen("{model.url}/orders", b'{{"item": 1}}')
except OSError:
    pass
assert "turntrace.adapter" not in sys.modules and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
json.load(urllib.request.urlopen("{model.url}/v1/chat/completions?x=1", json.dumps({ASK}).encode()))
import urllib3
urllib3.request("POST", "{model.url}/v1/chat/completions", json={ASK})
"""
    launch(program, otlp)
    assert [span.name for span in otlp.spans] == ["chat gpt-4o"] * 2


def test_a_grpc_client_gets_one_warning_and_a_line_in_status(launch, otlp, tmp_path):
    for package in ("vertexai", "google/cloud/aiplatform"):  # Only their names matter.
        (tmp_path / package).mkdir(parents=True)
        (tmp_path / package / "__init__.py").touch()
    program = f"""
import sys, turntrace
sys.path.insert(0, {str(tmp_path)!r})
import vertexai, google.cloud.aiplatform
print(turntrace.status().adapters["google-cloud-aiplatform"])
"""
    run = launch(program, otlp)
    assert "gRPC" in run.stdout and run.stderr.count("over gRPC are not traced") == 1


def test_first_calls_on_many_threads_are_all_seen(launch, otlp, model):
    program = f"""
import json, urllib.request
from concurrent.futures import ThreadPoolExecutor
def ask(_):
    return json.load(urllib.request.urlopen("{model.url}/v1/chat/completions", json.dumps({ASK}).encode()))
list(ThreadPoolExecutor(8).map(ask, range(8)))
"""
    launch(program, otlp)
    assert [span.outcome for span in otlp.spans] == ["ok"] * 8
