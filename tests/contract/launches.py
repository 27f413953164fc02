"""Launches the app, and sorts what arrived by scenario."""

import contextlib
import json
import os
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace

from tests.support import Langfuse, Launcher, OtlpReceiver
from tests.support.environment import model_env
from tests.support.snapshots import spans_in

from .scenarios import RECONFIGURING

SETTINGS = {
    "OTEL_SERVICE_NAME": "weather-service",
    "TURNTRACE_DESTINATIONS": "otlp,langfuse,local",
    "TURNTRACE_ENVIRONMENT": "staging",
    "TURNTRACE_RELEASE": "1.2.3",
    "TURNTRACE_TASK_RUN_ID": "task-5",
}


class SpoolWatcher(OtlpReceiver):
    """Reads the spool while a batch is on its way, as it is deleted once accepted."""

    def __init__(self, folder):
        self.folder, self.seen = folder, set()
        super().__init__()

    def respond(self, request):
        for parent, _, names in os.walk(self.folder):
            for name in names:
                with contextlib.suppress(OSError):
                    self.seen.add(Path(parent, name).read_bytes())
        return super().respond(request)


class Launch:
    def __init__(self, sdk, scenarios, folder, how):
        plan = {
            "app": str(sdk.app),
            "model": sdk.model,
            "lacks": list(sdk.lacks),
            "scenarios": scenarios,
            "env": model_env(SimpleNamespace(url="{url}")),
            "results": str(folder / f"{how}.json"),
        }
        env = {
            "PYTHONPATH": Path(__file__).parents[2],
            "CONTRACT_ADAPTER": sdk.adapter,
            **SETTINGS,
            **sdk.env,
        }
        self.otlp = SpoolWatcher(folder / "turntrace/spool")
        with self.otlp, Langfuse() as self.langfuse, Launcher(folder) as launch:
            program = ["-m", "tests.contract.play", json.dumps(plan)]
            self.process = launch(program, self.otlp, self.langfuse, how=how, env=env, timeout=280)
        self.results = json.loads(Path(plan["results"]).read_text())
        self.stored = spans_in(*launch.directory.glob("traces-v1/*.otlp"))
        self.raw = {
            "otlp": self.otlp.raw,
            "langfuse": self.langfuse.raw,
            "local": launch.stored(),
            "spool": b"\n".join(self.otlp.seen),
        }
        self.warnings = [line for line in self.process.stderr.splitlines() if "turntrace: " in line]


class Launches:
    """Each launch is made once, when a test first needs it."""

    def __init__(self, sdk, scenarios, folder):
        self.sdk, self._scenarios, self._folder, self._made = sdk, scenarios, folder, {}

    def of(self, scenario, how="instrument"):
        key = (scenario in RECONFIGURING, how)
        if key not in self._made:
            scenarios = [each for each in self._scenarios if (each in RECONFIGURING) == key[0]]
            folder = self._folder / ("reconfigured" if key[0] else "plain")
            try:
                self._made[key] = Launch(self.sdk, scenarios, folder, how)
            except AssertionError as failure:
                self._made[key] = failure
        if isinstance(self._made[key], AssertionError):
            raise AssertionError(f"the launch failed: {self._made[key]}")
        return self._made[key]


@dataclass
class Played:
    """One scenario, as the app, the model and the destinations saw it."""

    name: str
    launches: Launches

    def __post_init__(self):
        self.sdk, self.launch = self.launches.sdk, self.launches.of(self.name)
        self.result = self.launch.results[self.name]
        assert not self.result["crash"], self.result["crash"]
        self.output, self.requests = self.result["output"], self.result["requests"]

    @cached_property
    def roots(self):
        start, end = self.result["start_ns"], self.result["end_ns"]
        return [root for root in self.launch.otlp.roots if start <= root.start_ns <= end]

    @property
    def root(self):
        assert len(self.roots) == 1, self.roots
        return self.roots[0]

    @property
    def spans(self):
        return [span for root in self.roots for span in root.walk()]

    def of_type(self, kind):
        return [span for span in self.spans if span.type == kind and not self._is_extra(span)]

    def assert_shape(self, root, expected):
        """`expected` is an outline in which `*` matches any text, and `{agent}` is the agent's name."""
        expected = [line.format(agent=self.sdk.agent_name) for line in expected]
        if not self.sdk.has("tool_call_ids"):
            expected = _with_tools_under_runs(expected)
        lines = self._outline(root)
        matched = [
            pattern if fnmatchcase(line, pattern) else line
            for line, pattern in zip(lines, expected, strict=False)
        ]
        assert matched + lines[len(expected) :] == expected, "\n".join(["The trace was:", *lines])

    def _is_extra(self, span):
        return any(fnmatchcase(span.name, pattern) for pattern in self.sdk.extra_spans)

    def _outline(self, span):
        below = [line for child in span.children for line in self._outline(child)]
        return below if self._is_extra(span) else [span.name, *(f"  {line}" for line in below)]


def _with_tools_under_runs(lines):
    moved, tools = [], []
    for line in lines:
        depth = len(line) - len(line.lstrip())
        tools = [each for each in tools if each < depth] + [depth] * line.lstrip().startswith("execute_tool")
        moved.append(line[2 * len(tools) :])
    return moved
