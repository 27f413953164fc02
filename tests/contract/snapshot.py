"""Compares all that the destinations got from an SDK with its saved snapshot."""

from tests.support.snapshots import Snapshot

from .launches import Played
from .scenarios import RACING, RECONFIGURING

# These give all content to `langfuse` and to `otlp`, in turn, and narrower presets to the others.
WITH_CONTENT = ("otlp_conversations", "otlp_full_debug")
# How much of a reply is read before it is cancelled is a race too, and a loop is only long.
LEFT_OUT = (
    *RACING,
    "cancelled_in_model",
    "looping",
    *(name for name in RECONFIGURING if name not in WITH_CONTENT),
)
VARYING = {
    r"duration_ms: \d+": "duration_ms:",  # The Claude CLI tells the model how long a subagent took.
    r"Execution error in broken: .*?ConnectionError": "<traceback>",  # DSPy tells it paths and line numbers.
}


def scenarios_among(playable):
    return [name for name in playable if name not in LEFT_OUT]


def check(launches, scenarios):
    snapshot = Snapshot(VARYING)
    for name in scenarios:
        played = Played(name, launches)
        launch = played.launch
        others = {"langfuse": launch.langfuse.spans, "local": launch.stored}
        if name == "otlp_full_debug":
            others = {}  # The other round shows how destinations differ, and it takes many lines.
        snapshot.add(name, played.roots, others, launch.langfuse.scores, launch.otlp.logs)
    snapshot.check(launches.sdk.app.parent / f"snapshots/{launches.sdk.adapter}.txt")
