"""Real servers, workers and runtimes."""

import json
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from urllib.request import urlopen

import pytest

from examples.scripted_model.loopback import LoopbackServer
from integration.servers import free_port, redis_server, wait_for_port
from tests.process.programs import lineage, program, under_tool
from tests.support import Reply, outline

WARM = "import turntrace; ask('warm'); turntrace.flush()"
ASGI = """
async def app(scope, receive, send):
    with in_tool():
        await asyncio.to_thread(ask)
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body", "body": b"served"})
"""
WSGI = """
def app(environ, start_response):
    with in_tool():
        ask()
    start_response("200 OK", [])
    return [b"served"]
"""


@pytest.fixture
def port():
    return free_port()


def get(port):
    with urlopen(f"http://127.0.0.1:{port}/", timeout=120) as response:
        return response.read()


@pytest.mark.parametrize("how", ["instrument", "untraced"])
def test_uvicorn_drains_its_run_and_dies_as_usual(launch, model, otlp, port, how):
    starts = "import turntrace; turntrace.instrument()\n" if how == "untraced" else ""
    (launch.cwd / "web.py").write_text(starts + program(WARM, ASGI))
    model.script = lambda request: Reply("Hi", hang=request.model != "warm")
    command = ["-m", "uvicorn", "web:app", "--port", port, "--lifespan", "off"]
    server = launch.start(command, model, otlp, how=how)
    wait_for_port(port)
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(get, port)
        model.wait_for(lambda: len(model.requests) == 2)
        server.send_signal(signal.SIGTERM)
        next(line for line in server.stderr if "Shutting down" in line)
        model.release()
        assert answer.result() == b"served"
    launch.finish(server, -signal.SIGTERM)
    assert lineage(otlp.one("chat gpt-4o")) == under_tool("gpt-4o")
    assert {span.outcome for span in otlp.spans} == {"ok"}


@pytest.mark.parametrize("worker", ["sync", "gevent"])
def test_gunicorn_workers_forked_from_a_preloaded_app_send_each_span_once(launch, model, otlp, port, worker):
    patches = "from gevent import monkey; monkey.patch_all()" if worker == "gevent" else ""
    (launch.cwd / "web.py").write_text(patches + program("ask('preload')", WSGI))
    command = ["-m", "gunicorn", "--preload", "-w", "2", "-k", worker, "-b", f"127.0.0.1:{port}", "web:app"]
    server = launch.start(command, model, otlp, how="enabled")
    try:
        wait_for_port(port)
        assert [get(port) for _ in range(6)] == [b"served"] * 6
    finally:
        server.send_signal(signal.SIGTERM)
    launch.finish(server)
    assert len(otlp.spans) == len({span.span_id for span in otlp.spans}) == 1 + 6 * 3


def test_a_container_s_first_process_ignores_sigterm_as_it_would_have(launch, model, otlp):
    ignores = """
        with in_tool():
            os.kill(os.getpid(), signal.SIGTERM)
            ask()
        print(os.getpid())
    """
    (launch.cwd / "first.py").write_text(program(ignores))
    command = ["unshare", "--user", "--map-root-user", "--pid", "--fork", sys.executable, "first.py"]
    assert launch(command, model, otlp, how="command", env={"TURNTRACE_ENABLED": "true"}).stdout == "1\n"
    assert [span.outcome for span in otlp.spans] == ["ok"] * 3


redis = pytest.fixture(redis_server, name="redis")


def test_a_celery_task_s_model_calls_are_under_the_tool_that_sent_it(launch, model, otlp, redis):
    tasks = f"""
        import celery
        app = celery.Celery("tasks", broker="{redis}", backend="{redis}")
        work = app.task(name="work")(ask)
    """
    (launch.cwd / "tasks.py").write_text(program(tasks))
    command = ["-m", "celery", "-A", "tasks", "worker", "-c", "1", "--without-mingle", "-n", "w@localhost"]
    worker = launch.start(command, model, otlp)
    sends = """
        from tasks import *
        with in_tool():
            (work.si("first") | work.si("chained")).delay().get(120)
        work.delay("later").get(120)
    """
    try:
        launch(sends, model, otlp)
    finally:
        worker.send_signal(signal.SIGTERM)
    launch.finish(worker)
    for name in ("first", "chained"):
        assert lineage(otlp.one(f"chat {name}")) == under_tool(name)
        assert otlp.one(f"chat {name}")["user.id"] == "u"
    assert lineage(otlp.one("chat later")) == ["chat later"]
    assert "user.id" not in otlp.one("chat later")


class LambdaRuntimeApi(LoopbackServer):
    """Hands out one request, and notes what the backend has when the next is asked for."""

    def __init__(self, backend, event=b"{}"):
        self.backend, self.event, self.seen = backend, event, []
        super().__init__()

    def handle(self, exchange):
        if not exchange.route.endswith("/next"):
            return exchange.answer(202, b"{}")
        with self.changed:
            self.seen.append([span.name for span in self.backend.spans])
            self.changed.notify_all()
        if len(self.seen) > 1:
            self.hang(None)
        headers = {"Lambda-Runtime-Aws-Request-Id": "1", "Lambda-Runtime-Deadline-Ms": "9999999999999"}
        return exchange.answer(200, self.event, headers)


def invoke_once(launch, model, otlp, source, event=b"{}"):
    (launch.cwd / "function.py").write_text("import turntrace.auto" + source)
    with LambdaRuntimeApi(otlp, event) as api:
        env = {
            "AWS_LAMBDA_RUNTIME_API": api.url.removeprefix("http://"),
            "AWS_LAMBDA_FUNCTION_NAME": "f",
            "TURNTRACE_FLUSH_INTERVAL": "600",
            "TURNTRACE_LABEL_HEADERS": "x-user=user",
        }
        launch.start(["-m", "awslambdaric", "function.handle"], model, otlp, how="untraced", env=env)
        api.wait_for(lambda: len(api.seen) == 2)
        launch.close()
    return api.seen


def test_lambda_s_own_runtime_client_flushes_before_it_asks_for_the_next_request(launch, model, otlp):
    seen = invoke_once(launch, model, otlp, program(WARM, "def handle(event, context): ask('served')"))
    assert seen == [["chat warm"], ["chat warm", "chat served"]]


def test_a_lambda_invocation_is_one_trace(launch, model, otlp):
    invoke_once(launch, model, otlp, program("def handle(event, context): ask('a'); ask('b')"))
    assert outline(*otlp.roots) == ["invoke_workflow f", "  chat a", "  chat b"]


def test_a_web_app_on_lambda_has_its_route_and_its_headers_labels(launch, model, otlp):
    app = """
        from mangum import Mangum
        from starlette.applications import Starlette
        from starlette.responses import Response
        from starlette.routing import Route

        handle = Mangum(Starlette(routes=[Route("/chat", lambda _: Response(ask("a") or ask("b")))]))
    """
    http = {"method": "GET", "path": "/chat", "sourceIp": "127.0.0.1"}
    event = {"version": "2.0", "requestContext": {"http": http}, "headers": {"x-user": "ann"}}
    invoke_once(launch, model, otlp, program(app), json.dumps(event).encode())
    assert outline(*otlp.roots) == ["invoke_workflow GET /chat", "  chat a", "  chat b"]
    assert otlp.roots[0]["user.id"] == "ann"
