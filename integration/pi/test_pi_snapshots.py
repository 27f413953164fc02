"""A whole prompt with no content, through the bridge of this version and the one that 0.1.0 installed."""

import json
import sys
from pathlib import Path

import pytest

from integration.pi import programs
from integration.pi.snapshot import check, new_snapshot
from integration.pi.story import bash
from tests.support import outline
from tests.support.snapshots import PINNED

OLD_BRIDGE = Path(__file__).parents[2] / "tests/release_0_1/files/turntrace.js"


@pytest.mark.parametrize("host", programs.chosen(), indirect=True)
@pytest.mark.parametrize("bridge", ["current", "0.1.0"])
def test_snapshot_without_content(host, model, otlp, bridge):
    model.script = [bash("exit 1"), "It failed."]
    if bridge == "0.1.0":
        (host.agent / "extensions").mkdir()
        source = OLD_BRIDGE.read_text().replace('"PYTHON"', json.dumps(sys.executable))
        (host.agent / "extensions/turntrace.js").write_text(source)
    host.ask("Go", "--no-session", traced=bridge == "current")
    otlp.wait_for(lambda: any(root.type == "agent" for root in otlp.roots))
    assert outline(*otlp.roots) == [
        f"invoke_agent {host.name}",
        "  chat m1",
        "    execute_tool bash",
        "  chat m1",
    ]
    if PINNED:
        snapshot = new_snapshot(host)
        snapshot.add("failed tool", otlp.roots)
        check(snapshot, f"{host.name}-metadata-only")
