"""Real third-party servers for the integration suites: installing them, and running them on loopback."""

import hashlib
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.support import Launcher

ROOT = Path(__file__).parents[1]
CACHE = ROOT / ".cache"
# Taken at import, before the fixtures move HOME and with it every installer's cache.
INSTALL_ENV = os.environ.copy()


def install(*command):
    subprocess.run(list(map(str, command)), env=INSTALL_ENV, check=True)


def own_venv(requirements: Path):
    """The Python of a cached environment with exactly these packages."""
    digest = hashlib.sha256(requirements.read_bytes()).hexdigest()[:10]
    venv = CACHE / f"{requirements.parent.name}-{digest}"
    install(sys.executable, "-m", "uv", "venv", "-q", "--allow-existing", "-p", sys.executable, venv)
    install(sys.executable, "-m", "uv", "pip", "install", "-q", "-p", venv, "-r", requirements)
    return venv / "bin" / "python"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def eventually(read, timeout=240):
    """The first true value of `read`, which may fail to connect until then."""
    deadline = time.monotonic() + timeout
    while time.monotonic() < deadline:
        with suppress(OSError):
            if value := read():
                return value
        time.sleep(0.2)
    raise AssertionError(f"nothing after {timeout} s")


def wait_for_port(port):
    eventually(lambda: socket.create_connection(("127.0.0.1", port)).close() is None)


@contextmanager
def serving(command, port, folder: Path, **env):
    """Run a server, with its log in `folder`, until the block ends. Gives its URL."""
    with (folder / "server.log").open("w") as log:
        server = subprocess.Popen(
            list(map(str, command)),
            env=Launcher(folder).environment(**env),
            cwd=folder,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        eventually(
            lambda: server.poll() is not None or socket.create_connection(("127.0.0.1", port)).close() is None
        )
        assert server.poll() is None, (folder / "server.log").read_text()
        yield f"http://127.0.0.1:{port}"
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def redis_server(tmp_path_factory):
    """A fixture's body: the URL of an empty Redis."""
    assert shutil.which("redis-server"), "run scripts/install-redis"
    port = free_port()
    command = ["redis-server", "--bind", "127.0.0.1", "--port", port, "--save", ""]
    with serving(command, port, tmp_path_factory.mktemp("redis")):
        yield f"redis://127.0.0.1:{port}"
