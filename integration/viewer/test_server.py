"""The server's guards and the command's errors, as any HTTP client on this machine meets them."""

import http.client
import json
import signal
import socket
from urllib.parse import urlsplit

from integration.viewer import browsing
from tests.cli.stored import hex_id, store, trip
from turntrace.viewer.page import page


def ask(url, target, method="GET", **headers):
    connection = http.client.HTTPConnection(urlsplit(url).netloc)
    connection.request(method, target, headers=headers)
    with connection.getresponse() as response:
        return response.status, response.headers, response.read().decode()


def view(launch, *arguments, status=0):
    return launch(["-m", "turntrace", "view", *arguments], how="untraced", status=status).stderr


def test_every_path_needs_the_token_and_this_host(launch):
    store(trip())
    url = browsing.serve(launch)
    token, port = urlsplit(url).query, urlsplit(url).port
    assert urlsplit(url).hostname == "127.0.0.1"
    for path in ("/", "/api/traces", "/favicon.ico", "/nothing"):
        for query in ("", "token=", "token=%C3%A9%FF", token[:-1]):
            assert ask(url, f"{path}?{query}")[0] == 403
    assert ask(url, "/", "POST")[0] == 403
    for host in ("example.test", f"127.0.0.1.example.test:{port}", ""):
        assert ask(url, f"/?{token}", Host=host)[0] == 403
    assert ask(url, f"/?{token}", Host="localhost:9000")[0] == 200  # Through a tunnel.
    assert ask(url, f"/api/__init__?{token}")[0] == 404
    status, headers, _ = ask(url, f"/?{token}")
    policy = headers["Content-Security-Policy"]
    assert status == 200 and policy.startswith("default-src 'none'") and "unsafe" not in policy
    assert urlsplit(browsing.serve(launch)).query != token


def test_it_writes_nothing_even_where_an_index_is_missing(launch):
    store(spans := trip())
    for index in launch.directory.rglob("*.index"):
        index.unlink()
    before = sorted(launch.directory.parent.rglob("*"))
    url = browsing.serve(launch, hex_id(spans)[:6])
    assert url.endswith(f"#trace={hex_id(spans)}")
    for question in ("traces", "costs", "trace", "conversation"):
        assert json.loads(ask(url, f"/api/{question}?{urlsplit(url).query}&trace={hex_id(spans)}")[2])
    assert sorted(launch.directory.parent.rglob("*")) == before


def test_a_spoilt_bookmark_gets_an_answer(launch):
    store(trip())
    url = browsing.serve(launch)
    odd = f"{urlsplit(url).query}&limit=-1&seconds=x&sort=%00&trace=%FF&span=z&traces=,,"
    for question in ("traces", "prompts", "costs", "trace", "conversation", "span"):
        assert ask(url, f"/api/{question}?{odd}")[0] == 200


def test_it_opens_the_browser_and_stops_quietly_on_ctrl_c(launch):
    process = launch.start(["-m", "turntrace", "view"], how="untraced", env={"BROWSER": "echo opened %s"})
    url = process.stdout.readline().strip()
    assert process.stdout.readline().strip() == f"opened {url}"
    assert ask(url, f"/?{urlsplit(url).query}")[0] == 200
    process.send_signal(signal.SIGINT)
    assert "Traceback" not in launch.finish(process).stderr


def test_errors_name_their_cause(launch):
    assert "no traces in" in view(launch, "--out", "a.html", status=1)
    store(trip())
    assert "no stored trace has that id" in view(launch, "0" * 12, status=1)
    assert "cannot write" in view(launch, "--out", "missing/a.html", status=1)
    assert "--paths goes with --out" in view(launch, "--paths", status=2)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "try another --port" in view(launch, "--port", taken.getsockname()[1], status=1)


def test_the_page_is_small():
    assert len(page().encode()) < 150_000
