"""The CPU time that tracing adds to a web request with no model call, and the memory that it leaves.

Each app is called directly, with no server, as the time in sockets would hide the difference.
"""

import asyncio
import gc
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any
from wsgiref.util import setup_testing_defaults

import django.conf
import fastapi
import flask
from django.core.wsgi import get_wsgi_application
from django.http import HttpResponse
from django.urls import path

import turntrace

REQUESTS, ROUNDS = 300, 25

urlpatterns = [path("", lambda request: HttpResponse("ok"))]


def asgi_requests() -> Callable[[], None]:
    app, loop = fastapi.FastAPI(), asyncio.new_event_loop()

    @app.get("/")
    async def index() -> str:
        return "ok"

    async def ignore(*message: Any) -> Any:
        return {"type": "http.request"}

    async def requests() -> None:
        for _ in range(REQUESTS):
            scope = {"type": "http", "method": "GET", "path": "/", "query_string": b"", "headers": []}
            await app(scope, ignore, ignore)

    return lambda: loop.run_until_complete(requests())


def wsgi_requests(app: Any) -> Callable[[], None]:
    environ: dict[str, Any] = {}
    setup_testing_defaults(environ)

    def requests() -> None:
        for _ in range(REQUESTS):
            body = app(dict(environ), lambda *response: None)
            list(body)
            body.close()

    return requests


def microseconds(requests: Callable[[], None], traced: bool) -> float:
    if traced:
        turntrace.instrument(destinations="none")
    requests()
    began = time.process_time()
    requests()
    spent = time.process_time() - began
    turntrace.uninstrument()
    return spent / REQUESTS * 1e6


def blocks_left(requests: Callable[[], None]) -> float:
    """Return how many more memory blocks are allocated after each traced request."""
    turntrace.instrument(destinations="none")
    counts = []
    for _ in range(2):
        requests()
        gc.collect()
        counts.append(sys.getallocatedblocks())
    turntrace.uninstrument()
    return (counts[1] - counts[0]) / REQUESTS


def main() -> None:
    flask_app = flask.Flask(__name__)
    flask_app.add_url_rule("/", "index", lambda: "ok")
    django.conf.settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["127.0.0.1"])
    apps = {
        "FastAPI": asgi_requests(),
        "Flask": wsgi_requests(flask_app),
        "Django": wsgi_requests(get_wsgi_application()),
    }
    print("| Framework | Untraced, µs | Added, µs | Memory blocks left |\n|---|--:|--:|--:|")
    for name, requests in apps.items():
        turns = [(microseconds(requests, False), microseconds(requests, True)) for _ in range(ROUNDS)]
        bare = statistics.median(before for before, _ in turns)
        added = statistics.median(after - before for before, after in turns)
        print(f"| {name} | {bare:.0f} | {added:.1f} | {blocks_left(requests):.1f} |")


if __name__ == "__main__":
    main()
