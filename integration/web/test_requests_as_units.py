"""One trace for each request or WebSocket message, on real servers."""

import shutil
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path

import pytest
import uvicorn
from starlette.applications import Starlette
from websockets.sync.client import connect

import turntrace
from integration.servers import eventually, free_port, wait_for_port

USERS = 200
UVICORN = "-m uvicorn --lifespan off --log-level critical --port {port} unit_apps:"
GUNICORN = (
    "-m gunicorn --log-level critical --bind 127.0.0.1:{port} --workers 2 --threads 8 --preload unit_apps:"
)
SERVERS = {
    "fastapi": (UVICORN + "fastapi_app", "{user}"),
    "flask": (GUNICORN + "flask_app", "<user>"),
    "django-wsgi": (GUNICORN + "django_wsgi", "<user>"),
    "django-asgi": (UVICORN + "django_asgi", "<user>"),
}
TRACE, SPAN = "ab" * 16, "cd" * 8


class Service:
    def __init__(self, port):
        self.port = port

    def get(self, path, hang_up=False, **headers):
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=150)) as connection:
            connection.request("GET", path, headers={"X-User": path.rpartition("/")[2], **headers})
            response = connection.getresponse()
            return (response.readline() if hang_up else response.read()).decode()


@pytest.fixture
def serving(launch, model, otlp):
    @contextmanager
    def serve(server="fastapi", **env):
        port = free_port()
        shutil.copy(Path(__file__).with_name("unit_apps.py"), launch.cwd)
        # On a slow machine, a shorter interval could keep the root of a request with one call.
        usual = {"TURNTRACE_LABEL_HEADERS": "x-user=user, X-Org=tenant", "TURNTRACE_FLUSH_INTERVAL": "100"}
        process = launch.start(SERVERS[server][0].format(port=port).split(), model, otlp, env=usual | env)
        wait_for_port(port)
        yield Service(port)
        process.terminate()
        assert "turntrace:" not in process.communicate()[1]

    return serve


def traces_by_user(otlp):
    """Each trace's spans, root first, by the user in the names of its models."""
    traces, found = {}, {}
    for span in otlp.spans:
        traces.setdefault(span.trace_id, []).append(span)
    for spans in traces.values():
        (user,) = {model.split("/")[0] for span in spans if (model := span.get("gen_ai.request.model"))}
        assert user not in found
        found[user] = sorted(spans, key=lambda span: not span.name.startswith("invoke_workflow"))
    return found


@pytest.mark.parametrize("server", SERVERS)
def test_each_of_many_users_has_one_trace(serving, otlp, server):
    users = [f"u{number}" for number in range(USERS)]
    with serving(server) as service, ThreadPoolExecutor(USERS) as visitors:
        answers = list(visitors.map(lambda n: service.get(f"/chat/{users[n]}", n % 5 == 0), range(USERS)))
        for path in ("/nothing/nobody", "/one/single", "/fail/failing", "/no/such/route"):
            service.get(path)
    traces = traces_by_user(otlp)
    assert [span.name for span in traces.pop("single")] == ["chat single/answer"]
    assert traces.pop("failing")[0]["error.type"] == "ValueError"
    assert traces.keys() == set(users)
    for number, (user, answer) in enumerate(zip(users, answers, strict=True)):
        root, *calls = traces[user]
        assert root.name == f"invoke_workflow GET /chat/{SERVERS[server][1]}"
        assert (root.trace_id, root.parent_id) == (answer[:32], "")
        assert {call.parent_id for call in calls} == {root.span_id}
        assert {span["user.id"] for span in traces[user]} == {user}
        assert root["turntrace.score.turn_count"] == len(calls)
        assert len(calls) == 3 or number % 5 == 0


def test_a_server_can_still_tell_an_app_from_a_factory():
    turntrace.instrument(destinations="none")
    app = Starlette()
    with pytest.raises(TypeError):
        app()
    config = uvicorn.Config(app, log_config=None)
    config.load()
    assert config.interface == "asgi3"


def test_a_root_is_named_by_the_whole_template(serving, otlp):
    with serving() as service:
        service.get("/v1/router/chat/a"), service.get("/org/acme/chat/b", **{"x-org": "acme"})
    roots = {user: spans[0] for user, spans in traces_by_user(otlp).items()}
    assert roots["a"].name == "invoke_workflow GET /v1/router/chat/{user}"
    assert roots["b"].name == "invoke_workflow GET /org/{org}/chat/{user}"
    assert roots["b"]["turntrace.tenant"] == "acme"


def test_a_traceparent_is_the_parent_only_if_turntrace_wrote_it(serving, otlp):
    sent = {"traceparent": f"00-{TRACE}-{SPAN}-00", "baggage": "session.id=claimed,turntrace.capture=nothing"}
    with serving(TURNTRACE_PRIVACY="conversations") as service:
        service.get("/chat/browser", **sent)
        service.get("/chat/ours", **sent, tracestate=f"turntrace={SPAN}")
    traces = traces_by_user(otlp)
    browser, ours = traces["browser"][0], traces["ours"][0]
    assert (browser.parent_id, browser.links) == ("", [(TRACE, SPAN)])
    assert (ours.trace_id, ours.parent_id) == (TRACE, SPAN)
    seen = str([span.attributes for span in otlp.spans])
    assert "question of browser" in seen and "question of ours" not in seen and "claimed" not in seen


def test_each_websocket_message_is_a_trace_that_ends_without_the_next(serving, otlp):
    with serving(TURNTRACE_FLUSH_INTERVAL="0.2") as service:
        for how in ("itself", "task"):
            with connect(f"ws://127.0.0.1:{service.port}/talk/{how}", proxy=None) as socket:
                before = len(otlp.spans)
                for number in range(3):
                    socket.send(f"{how}{number}"), socket.recv()
                eventually(lambda: len(otlp.spans) == before + 9, timeout=60)  # noqa: B023
    shapes = Counter((spans[0].name, len(spans)) for spans in traces_by_user(otlp).values())
    assert shapes == {("invoke_workflow /talk/{how}", 3): 6}


@pytest.mark.parametrize("query", ["", "?timeout=600"])
def test_a_worker_that_one_request_started_keeps_others_out_of_its_trace(serving, model, otlp, query):
    with serving() as service, ThreadPoolExecutor(1) as visitor:
        visitor.submit(service.get, f"/queue/first{query}", **{"X-User": "first"})
        eventually(lambda: model.requests)
        service.get("/queue/second")
    users = {user: [span.get("user.id") for span in spans] for user, spans in traces_by_user(otlp).items()}
    assert users == {"first": ["first"], "second": [None]}


def test_disabling_web_gives_separate_traces(serving, otlp):
    with serving(TURNTRACE_DISABLE="web") as service:
        service.get("/fail/a")
    assert len({span.trace_id for span in otlp.spans}) == len(otlp.spans) == 2
