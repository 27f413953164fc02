"""The real `pi` and `omp`, set up to talk only to a scripted model, and a plain client for their RPC mode."""

import json
import os
import queue
import re
import threading
from pathlib import Path

from integration.pi import programs
from tests.support import Launcher

HERE = Path(__file__).parent
PRICES = {"input": 2, "output": 10, "cacheRead": 1, "cacheWrite": 4}


class Host(Launcher):
    def __init__(self, root, program, model, *backends):
        super().__init__(root)
        self.name, _, self.version = program.partition("-")
        self.agent = root / "agent"
        self.agent.mkdir()
        self._refusals = root / "refusals"
        self._refusals.touch()
        folders = programs.install(program)
        guard = HERE / "loopback_only.cjs"
        self.env |= {
            "PATH": os.pathsep.join([*map(str, folders), self.env["PATH"]]),
            "PI_CODING_AGENT_DIR": self.agent,
            "PI_OFFLINE": "1",
            "PI_SKIP_VERSION_CHECK": "1",
            "PI_TELEMETRY": "0",
            "NODE_OPTIONS": f"--require={guard}",
            "BUN_OPTIONS": f"--preload={guard}",
            "BUN_RUNTIME_TRANSPILER_CACHE_PATH": programs.CACHE / "transpiled",
            "NODE_COMPILE_CACHE": programs.CACHE / "compiled",
            "TEST_PORTS": ",".join(server.url.rpartition(":")[2] for server in (model, *backends)),
            "TEST_REFUSALS": self._refusals,
            # Whatever gets past the preloaded guard ends at the scripted model, which relays nothing.
            **dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY"), model.url),
            "NO_PROXY": "127.0.0.1",
            "TMPDIR": root,
        }
        for backend in backends:
            self.env |= backend.env
        limits = {"contextWindow": 128000, "maxTokens": 4096, "reasoning": False, "input": ["text"]}
        models = [{"id": "m1", "cost": PRICES, **limits}, {"id": "m2", **limits}]
        provider = {"baseUrl": f"{model.url}/v1", "api": "openai-completions", "models": models}
        if self.name == "pi":
            self._configure_pi(provider)
        else:
            self._configure_omp(provider, folders[0].parent)

    def _configure_pi(self, provider):
        self._write("models.json", {"providers": {"scripted": provider | {"apiKey": "unused"}}})
        self._write(
            "settings.json",
            {
                "defaultProvider": "scripted",
                "defaultModel": "m1",
                "retry": {"baseDelayMs": 10},
                "compaction": {"keepRecentTokens": 1},
                "cacheWarming": "off",
                "enableInstallTelemetry": False,
            },
        )
        self.arguments = ["--provider", "scripted", "--model", "m1"]

    def _configure_omp(self, provider, modules):
        catalog = modules / "@oh-my-pi/pi-catalog/src"
        built_in = {*json.loads((catalog / "models.json").read_bytes()), *_provider_ids(catalog)}
        self._write("models.yml", {"providers": {"scripted": provider | {"auth": "none"}}})
        self._write(
            "config.yml",
            {
                "disabledProviders": sorted({*built_in, "ollama", "llama.cpp", "lm-studio"}),
                "modelRoles": {"default": "scripted/m1"},
                "startup": {"checkUpdate": False, "setupWizard": False},
                "marketplace": {"autoUpdate": "off"},
                "dev": {"autoqa": False},
                "retry": {"baseDelayMs": 10},
                "compaction": {"keepRecentTokens": 1, "methodOrder": ["soft"], "asyncEnabled": False}
                | {"strategy": "context-full", "autoContinue": False},
                "branchSummary": {"enabled": True},
                "async": {"enabled": False},
                "bash": {"autoBackground": {"enabled": False}},
            },
        )
        # Its own export would take the endpoint. Its logs share our switch, so they arrive beside ours.
        self.env |= dict.fromkeys(("OTEL_TRACES_EXPORTER", "OTEL_METRICS_EXPORTER"), "none")
        self.arguments = ["--model", "scripted/m1", "--no-title", "--no-skills", "--no-rules", "--no-lsp"]

    def _write(self, name, value):
        (self.agent / name).write_text(json.dumps(value))  # JSON is YAML too.

    def command(self, *arguments, traced=True):
        return [*(["turntrace", "run"] if traced else []), self.name, *self.arguments, *arguments]

    def ask(self, prompt, *arguments, traced=True, **options):
        return self(self.command(*arguments, "-p", prompt, traced=traced), how="command", input="", **options)

    def rpc(self, *arguments, traced=True, **options):
        command = self.command("--mode", "rpc", "--extension", HERE / "helpers.js", *arguments, traced=traced)
        return Rpc(self, self.start(command, how="command", **options))

    def sdk(self, *arguments):
        """Like `rpc`, through a traced program that uses the Python client."""
        arguments = [*self.arguments, "--extension", HERE / "helpers.js", *arguments]
        rpc = Rpc(self, self.start(HERE / "sdk_relay.py", args=arguments))
        rpc.kill = rpc.close  # It closes its client, whatever Pi is doing.
        return rpc

    def install_bridge(self, *options):
        return self(["turntrace", "setup", self.name, *options], how="command").stdout

    def close(self):
        super().close()
        assert not self._refusals.read_text()


def _provider_ids(catalog):
    sources = [*catalog.glob("provider-models/descriptors.ts"), *catalog.glob("**/provider-ids.ts")]
    listed = {name for path in sources for name in re.findall(r'(?:\bid:|\|) "([\w.-]+)"', path.read_text())}
    return listed | {path.stem for path in catalog.glob("compat/rules/providers/*.kdl")}


class Rpc:
    def __init__(self, host, process):
        self.host, self.process = host, process
        self.seen = []
        self._lines = queue.Queue()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        for line in self.process.stdout:
            self._lines.put(json.loads(line))
        self._lines.put(None)

    def wait(self, wanted, since=None):
        """The first record that is `wanted`, of those not yet read or from index `since` on."""
        for record in self.seen[len(self.seen) if since is None else since :]:
            if wanted(record):
                return record
        while (record := self._lines.get(timeout=120)) is not None:
            self.seen.append(record)
            if wanted(record):
                return record
        raise AssertionError(f"the program has ended: {self.process.stderr.read()}")

    def send(self, kind, **fields):
        self.process.stdin.write(json.dumps({"type": kind, **fields}) + "\n")
        self.process.stdin.flush()
        response = self.wait(lambda record: record["type"] == "response" and record["command"] == kind)
        assert response["success"], response
        return response.get("data")

    def begin(self, text):
        self.began = len(self.seen)
        self.send("prompt", message=text)

    def until(self, kind):
        return self.wait(lambda record: record["type"] == kind, self.began)

    def settle(self):
        self.wait(lambda record: record["type"] == "agent_settled" or record.get("isTerminal"), self.began)

    def prompt(self, text):
        self.begin(text)
        self.settle()

    def slash(self, text):
        self.begin(text)
        return self.wait(lambda record: record.get("method") == "notify", self.began)["message"]

    def close(self):
        """Gives what the program wrote to stderr."""
        self.process.stdin.close()
        self.process.wait(120)
        self._reader.join(120)
        stderr = self.process.stderr.read()
        assert "internal error" not in stderr, stderr
        return stderr

    def kill(self):
        self.process.terminate()
        self.process.wait(120)
