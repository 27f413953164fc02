"""`turntrace.context` in web frameworks on real servers: it covers its own request, and no other."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.request import urlopen

import pytest

from integration.servers import eventually, free_port, wait_for_port

UVICORN = "-m uvicorn --lifespan off --port {port} --loop"
WAITRESS = "-m waitress --listen 127.0.0.1:{port} --threads 2"
FASTAPI = (
    "dependency generator async-dependency dependency-stream dependency-async-handler decorated "
    "decorated-async events iterator background background-async"
)
SERVERS = {
    "fastapi": (f"{UVICORN} asyncio web_apps:fastapi_app", FASTAPI),
    "fastapi-uvloop": (f"{UVICORN} uvloop web_apps:fastapi_app", FASTAPI),
    "flask": (f"{WAITRESS} web_apps:flask_app", "generator decorated iterator tuple request"),
    "django-wsgi": (f"{WAITRESS} web_apps:django_wsgi", "generator decorated async"),
    "django-asgi": (f"{UVICORN} asyncio web_apps:django_asgi", "generator decorated async"),
}


@pytest.mark.parametrize("server", SERVERS)
def test_a_block_covers_its_own_request_and_no_other(launch, model, otlp, server):
    command, routes = SERVERS[server]
    port = free_port()
    shutil.copy(Path(__file__).with_name("web_apps.py"), launch.cwd)
    process = launch.start(
        command.format(port=port).split(), model, otlp, env={"TURNTRACE_PRIVACY": "conversations"}
    )
    wait_for_port(port)

    def visit(route):
        for path, user in ((route, route), ("plain", f"after-{route}")):
            with urlopen(f"http://127.0.0.1:{port}/{path}?user={user}", timeout=120) as response:
                response.read()

    first, *others = routes = routes.split()
    visit(first)  # The process's first block has the fewest patches to help it.
    with ThreadPoolExecutor(4) as visitors:
        list(visitors.map(visit, others))
    eventually(lambda: len(otlp.spans) >= 2 * len(routes), timeout=60)
    process.terminate()
    assert "turntrace:" not in process.communicate()[1]

    seen = {
        span.attributes["gen_ai.request.model"]: (
            span.attributes.get("user.id"),
            "question of" in str(span.attributes),
        )
        for span in otlp.spans
    }
    assert seen == {route: (route, False) for route in routes} | {
        f"after-{route}": (None, True) for route in routes
    }
