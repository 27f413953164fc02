"""Runs a program in a process of its own, as a user would."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

from .environment import OFFLINE, model_env, scratch_folders
from .startup.loopback_only import REFUSED

SCRIPTS = Path(sys.executable).parent
_STARTUP = Path(__file__).parent / "startup"
_INHERITED = ("LANG", "LC_ALL", "TMPDIR", "TEMP", "TMP", "SYSTEMROOT", "LD_LIBRARY_PATH")


class Launcher:
    """Its children share a working folder, a home and a `TURNTRACE_DIR`, and can reach only loopback.

        launch("print('hello')", model, otlp, langfuse, env={"TURNTRACE_PRIVACY": "full-debug"})

    A program is source text, a script's path, or a list of arguments for Python. The servers that
    follow it are named in its environment. `how` is `instrument` (under `opentelemetry-instrument`),
    `enabled` (`TURNTRACE_ENABLED=true`), `untraced`, or `command` for a list that is a whole command.
    """

    def __init__(self, root: Path):
        self.cwd, self.home, self.directory = root / "work", root / "home", root / "turntrace"
        self.cwd.mkdir(parents=True, exist_ok=True)
        self.env = {
            **{name: os.environ[name] for name in _INHERITED if name in os.environ},
            **OFFLINE,
            **scratch_folders(root),
            "PATH": os.pathsep.join([str(SCRIPTS), os.environ["PATH"]]),
            "PYTHONUTF8": "1",
            "TURNTRACE_DEBUG": "1",
        }
        self._started = []

    def __call__(self, program, *servers, status=0, timeout=180, input=None, **options):
        """Run to the end, and give a `CompletedProcess`. A `status` of None accepts any."""
        return self.finish(self.start(program, *servers, **options), status, timeout, input)

    def start(self, program, *servers, how="instrument", args=(), env=None, cwd=None):
        """Give a `Popen` with text pipes, for `finish`. A value of None in `env` removes the variable."""
        if isinstance(program, str):
            script = self.cwd / "agent.py"
            script.write_text(textwrap.dedent(program), encoding="utf-8")
            program = script
        prefix = {
            "instrument": [SCRIPTS / "opentelemetry-instrument", sys.executable],
            "enabled": [sys.executable],
            "untraced": [sys.executable],
            "command": [],
        }[how]
        command = [*prefix, *(program if isinstance(program, list) else [program]), *args]
        process = subprocess.Popen(
            list(map(str, command)),
            env=self.environment(
                *servers, **({"TURNTRACE_ENABLED": "true"} if how == "enabled" else {}) | (env or {})
            ),
            cwd=cwd or self.cwd,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
        )
        self._started.append(process)
        return process

    def finish(self, process, status=0, timeout=180, input=None):
        try:
            stdout, stderr = process.communicate(input, timeout)
        except subprocess.TimeoutExpired as late:
            process.kill()
            raise AssertionError(
                f"still running after {timeout} s:\n{(late.stderr or b'').decode()}"
            ) from None
        assert "turntrace: internal error" not in stderr, stderr
        assert REFUSED not in stderr, stderr
        assert status in (None, process.returncode), f"exit status {process.returncode}:\n{stdout}\n{stderr}"
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def environment(self, *servers, **extra):
        env = self.env.copy()
        for server in servers:
            env |= server.env if hasattr(server, "env") else model_env(server)
        env = {name: str(value) for name, value in (env | extra).items() if value is not None}
        env["PYTHONPATH"] = os.pathsep.join(filter(None, [env.get("PYTHONPATH"), str(_STARTUP)]))
        return env

    def stored(self):
        """The bytes of every file under `TURNTRACE_DIR`."""
        return b"\n".join(path.read_bytes() for path in self.directory.rglob("*") if path.is_file())

    def close(self):
        for process in self._started:
            with process:
                process.kill()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()
