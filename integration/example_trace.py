"""The README's example as the backend suites run it, and what its trace must add up to."""

import sys

from integration.servers import ROOT

sys.path.append(str(ROOT / "examples"))
from demo import AGENT, SCRIPT

SPANS = 11
INPUT_TOKENS = sum(reply.usage.all_input for reply in SCRIPT)
OUTPUT_TOKENS = sum(reply.usage.output for reply in SCRIPT)
# List rates per million tokens: gpt-5 at 1.25, 0.125 cached and 10; gpt-5-mini at 0.25 and 2.
COST = (1640 * 1.25 + 2432 * 0.125 + 175 * 10 + 672 * 0.25 + 41 * 2) / 1e6


def send(launch, model, url, **env):
    model.script = list(SCRIPT)
    done = launch(
        AGENT, model, env={"OTEL_EXPORTER_OTLP_ENDPOINT": url, "TURNTRACE_PRIVACY": "full-debug", **env}
    )
    assert done.stderr == ""
