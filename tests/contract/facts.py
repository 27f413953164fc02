"""What an adapter declares about its SDK."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

FEATURES = {
    "tools": "the SDK runs tools. Without them, only `scenarios.WITHOUT_TOOLS` are played",
    "streaming": "`App.stream`",
    "stream_across_tasks": "a streamed run can be finished by another task than the one that began it",
    "stream_closing": "closing a streamed run stops it",
    "parallel_tools": "one reply can call several tools",
    "tool_call_ids": "a tool span has the model's call id, and so stands under that call",
    "sessions": "the SDK takes `Agent.session`",
    "users": "the SDK takes `Agent.user`",
    "subagents": "`Agent.helper`",
    "handoff": "`Agent.successor`",
    "approval": "`App.approve`",
    "pausing": "waiting for approval ends the run, and resuming starts another",
    "cancellation": "`App.cancel`",
    "structured_output": "`App.structured`",
    "validation_retry": "an invalid structured answer is asked for again",
    "steps": "`App.steps`",
    "off_wire": "`App.off_wire`",
    "history": "`App.converse` sends earlier turns again",
    "compaction": "`App.converse` compacts, by a model call that we can see",
    "own_hooks": "`App.with_own_hooks`",
    "wire": "we see model requests, and so their address, instructions and tool definitions",
}


@dataclass(frozen=True, kw_only=True)
class Sdk:
    adapter: str  # Its key in `turntrace.registry.AGENTS`.
    app: Path  # A file with one subclass of `App`.
    model: str  # One that genai-prices knows.
    api: str  # The `turntrace.api` of its generations.
    lacks: Mapping[str, str] = field(default_factory=dict)  # Why, for each of `FEATURES` that it lacks.
    entry_points: Sequence[str] = ()  # More methods of the app that do what `run` does.
    agent_name: str = "assistant"  # Set it if the SDK's agents have no names.
    steps: Sequence[str] = ()  # The outline of the trace of `App.steps`. `*` matches any text.
    # Spans that other SDKs do not have, such as a crew around its agent or a final-answer tool: a
    # pattern for the name, and why. Shapes are compared with their children in their place.
    extra_spans: Mapping[str, str] = field(default_factory=dict)
    # Content that never shows even when allowed, by its name in `markers.MARKERS`, and why.
    unseen_content: Mapping[str, str] = field(default_factory=dict)
    env: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self):
        assert self.lacks.keys() <= FEATURES.keys(), (
            f"unknown features: {self.lacks.keys() - FEATURES.keys()}"
        )
        assert all([*self.lacks.values(), *self.extra_spans.values(), *self.unseen_content.values()])

    def has(self, *features):
        return self.lacks.keys().isdisjoint(features)
