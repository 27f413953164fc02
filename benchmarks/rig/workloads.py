"""The workloads of the main table."""

import os
import pkgutil
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from importlib import import_module

from benchmarks import agents
from benchmarks.agents import openai_agents
from benchmarks.rig.server import Script

OPENAI_PEERS = {
    "openinference": ["openinference-instrumentation-openai==0.1.81"],
    "openllmetry": ["opentelemetry-instrumentation-openai==0.62.4"],
    "otel-genai": ["opentelemetry-instrumentation-genai-openai==1.3b0"],
    "logfire": ["openai"],
    "langfuse": [],
    "openlit": ["openai"],
}
_ANTHROPIC_PEERS = {
    "openinference": ["openinference-instrumentation-anthropic==3.1.0"],
    "openllmetry": ["opentelemetry-instrumentation-anthropic==0.62.4"],
    "otel-genai": ["opentelemetry-instrumentation-genai-anthropic==1.3b0"],
    "logfire": ["anthropic"],
    "openlit": ["anthropic"],
    "anthropic-builtin": [],
}
_ALL_PARTS = {
    name: sorted({*parts, *_ANTHROPIC_PEERS.get(name, ()), *openai_agents.PEERS.get(name, ())})
    for name, parts in OPENAI_PEERS.items()
}
_CLIENTS = ("anthropic==2.25.0", *openai_agents.REQUIREMENTS)


@dataclass(frozen=True, eq=False)
class Workload:
    name: str
    app: str  # A function in `child/apps.py`, or `module:function`.
    options: Mapping[str, object] = field(default_factory=dict)
    script: Script = field(default_factory=Script)
    answers: int = 1  # Final answers in one operation.
    generates: bool = True  # Embeddings have no output tokens, and no conversation to capture.
    requirements: tuple[str, ...] = _CLIENTS
    python: str = os.path.realpath(sys.executable)
    # The peers that cover it, each with the parts that it needs for that.
    peers: Mapping[str, list[str]] = field(default_factory=lambda: OPENAI_PEERS)
    environment: Mapping[str, str] = field(default_factory=dict)  # For every subject.
    settings: Mapping[str, str] = field(default_factory=dict)  # For turntrace.
    expects: tuple[str, ...] = ()  # Patterns of paths at which something has to arrive.
    whole_process: bool = False
    first_run: bool = False  # Also measure turntrace with no saved prices.
    turn: int = 1  # Operations in one turn, which should take about 30 ms.
    rounds: int = 30
    warm_up: int = 3


def _agent_workloads():
    for found in pkgutil.iter_modules(agents.__path__):
        sdk = import_module(f"{agents.__name__}.{found.name}")
        yield Workload(
            f"agent-{found.name.replace('_', '-')}",
            f"{sdk.__name__}:build",
            script=Script(tools=4),
            requirements=tuple(sdk.REQUIREMENTS),
            peers=sdk.PEERS,
            environment=getattr(sdk, "ENVIRONMENT", {}),
            rounds=20,
        )


_ANTHROPIC = Workload(
    "anthropic", "anthropic_stream", script=Script(words=500), peers=_ANTHROPIC_PEERS, turn=2
)
WORKLOADS = {
    each.name: each
    for each in (
        Workload("call", "call", turn=12, warm_up=20, first_run=True),
        Workload("history", "history", turn=3),
        Workload("stream", "stream", script=Script(words=500)),
        _ANTHROPIC,
        replace(_ANTHROPIC, name="anthropic-2.10", requirements=("anthropic==2.10.0",)),
        *_agent_workloads(),
        Workload("startup", "call", whole_process=True, first_run=True, rounds=5),
        Workload("idle", "nothing", answers=0, peers=_ALL_PARTS, whole_process=True, rounds=3),
        Workload("httpx", "other_request", answers=0, peers={}, turn=100, warm_up=100, rounds=15),
    )
}
