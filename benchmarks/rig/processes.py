"""Starting, driving and ending one measured process."""

import json
import os
import shutil
import subprocess
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

from benchmarks.rig import checks
from benchmarks.rig.venvs import venv_for

CORES = sorted(os.sched_getaffinity(0))
_LONGEST_LIFE = 1800
_PRICES = "prices.cache"
_COMMON = {
    "LANG": "C.UTF-8",
    "PYTHONHASHSEED": "0",
    "OPENAI_API_KEY": "unused",
    "ANTHROPIC_API_KEY": "unused",
    "ANTHROPIC_OPEN_TELEMETRY": "false",  # Or its own spans would be added to every subject's cost.
    "DO_NOT_TRACK": "1",
}


class Process:
    """Nothing of the caller's environment or home folder reaches it."""

    def __init__(self, server, subject, workload, content, **variables):
        self.subject, self.workload, self.content = subject, workload, content
        self.problem = None
        self.operations = 0
        self.venv = venv_for(subject, workload)
        self._ledger = server.open_ledger(workload.script)
        self._home = tempfile.TemporaryDirectory(prefix="turntrace-benchmark-")
        self._log = Path(self._home.name, "stderr")
        self._prices = Path(self._home.name, ".local/state/turntrace", _PRICES)
        if not subject.first_run and (self.venv / _PRICES).exists():
            self._prices.parent.mkdir(mode=0o700, parents=True)
            shutil.copy(self.venv / _PRICES, self._prices)
        with self._log.open("w") as log:
            self._child = subprocess.Popen(
                self._command(),
                env=self._environment() | variables,
                cwd=self._home.name,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        os.sched_setaffinity(self._child.pid, CORES[-1:] if workload.whole_process else CORES)
        self._watchdog = threading.Timer(_LONGEST_LIFE, self._child.kill)
        self._watchdog.daemon = True
        self._watchdog.start()

    def _command(self):
        launcher = [self.venv / "bin/opentelemetry-instrument"] if self.subject.launcher else []
        python, app, url = [self.venv / "bin/python", "-m"], self.workload.app, f"{self._ledger.url}/llm"
        if self.workload.whole_process:
            return [*launcher, *python, "benchmarks.child.once", app, url]
        app = app if ":" in app else f"benchmarks.child.apps:{app}"
        return [*launcher, *python, "benchmarks.child.turns", app, url, json.dumps(self.workload.options)]

    def _environment(self):
        subject, workload = self.subject, self.workload
        chosen = {**workload.environment, **subject.environment, **subject.contents[self.content]}
        if subject.role == "ours":
            chosen |= workload.settings
        return {
            **_COMMON,
            "HOME": self._home.name,
            "PATH": f"{self.venv / 'bin'}{os.pathsep}{os.defpath}",
            "BENCHMARK_START": subject.starter or "",
            "BENCHMARK_PARTS": " ".join(workload.peers.get(subject.name, ())),
            "BENCHMARK_CONTENT": self.content,
            **{name: value.replace("{url}", self._ledger.url) for name, value in chosen.items()},
        }

    def pin(self):
        """Move all its threads to the measuring core."""
        for thread in Path(f"/proc/{self._child.pid}/task").iterdir():
            with suppress(ProcessLookupError):
                os.sched_setaffinity(int(thread.name), CORES[-1:])

    def ask(self, command, operations=None):
        """The answer to one command, or None if the process has died."""
        self.operations += operations or 0
        try:
            print(command, operations or "", file=self._child.stdin, flush=True)
        except BrokenPipeError:
            return None
        return json.loads(self._child.stdout.readline() or "null")

    def dismiss(self):
        with suppress(BrokenPipeError):
            self._child.stdin.close()

    def end(self):
        """Wait for its exit, and check its work. Returns the CPU seconds of its whole life."""
        self.dismiss()
        _, status, usage = os.wait4(self._child.pid, 0)
        self._child.returncode = os.waitstatus_to_exitcode(status)
        self._child.stdout.close()
        self._watchdog.cancel()
        self.stderr = self._log.read_text(errors="replace")
        if self._child.returncode:
            self.problem = f"exited with {self._child.returncode}"
        elif "internal error" in self.stderr:
            self.problem = "logged an internal error"
        elif self.subject.role != "bare":
            operations = 1 if self.workload.whole_process else self.operations
            self.problem = checks.problem(self._ledger, self.workload, operations, self.content)
        self._ledger.posts.clear()
        if not self.subject.first_run and self._prices.exists():
            shutil.copy(self._prices, self.venv / _PRICES)
        self._home.cleanup()
        return usage.ru_utime + usage.ru_stime


def prime(server, subject, workload, content):
    """Run the app once in a new venv, so that no measured process compiles a library or looks up a price."""
    venv, ours = venv_for(subject, workload), subject.role == "ours"
    primed = venv / "primed" / f"{workload.app}-{content if ours else 'any'}"
    if not primed.exists() or (ours and workload.answers and not (venv / _PRICES).exists()):
        process = Process(server, subject, workload, content)
        if not workload.whole_process:
            process.ask("warm", 1)
        process.end()
        primed.parent.mkdir(exist_ok=True)
        primed.touch()
