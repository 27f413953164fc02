"""Runs weather_agent.py under opentelemetry-instrument, against a scripted model on loopback.

It needs no key, connects to nothing else, and neither reads nor writes your own turntrace settings
and traces. With no destination set, turntrace prints the trace's waterfall as the agent exits.
"""

import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from scripted_model import Reply, ScriptedModel, ToolCall, Usage

AGENT = Path(__file__).resolve().with_name("weather_agent.py")
SCRIPT = [
    Reply(
        thinking="Compare the two forecasts first.",
        tool_calls=[ToolCall("get_weather", {"city": "Lisbon"}), ToolCall("get_weather", {"city": "Oslo"})],
        usage=Usage(input=1240, output=96, reasoning=64),
        delay=0.3,
        gap=0.02,
    ),
    Reply(
        tool_calls=[ToolCall("ask_booker", {"input": "A flight to Lisbon on Saturday."})],
        usage=Usage(input=230, cache_read=1152, output=38),
        delay=0.2,
        gap=0.02,
    ),
    Reply(
        tool_calls=[ToolCall("find_flights", {"destination": "Lisbon"})],
        usage=Usage(input=310, output=24),
        delay=0.2,
    ),
    Reply("There is one at 08:15 for €89.", usage=Usage(input=362, output=17), delay=0.2),
    Reply(
        "Go to Lisbon: it will be sunny and 24 °C, while Oslo has rain. A flight leaves at 08:15 for €89.",
        usage=Usage(input=170, cache_read=1280, output=41),
        delay=0.2,
        gap=0.02,
    ),
]
# All that the agent inherits, so that no key, proxy or tracing setting of yours can reach it.
INHERITED = (
    *("PATH", "PYTHONPATH", "LD_LIBRARY_PATH", "SYSTEMROOT", "TMPDIR", "TEMP", "TMP"),
    *("LANG", "LC_ALL", "LC_CTYPE", "TERM", "COLORTERM", "COLUMNS", "NO_COLOR", "FORCE_COLOR"),
)
USER_FOLDERS = ("HOME", "USERPROFILE", "XDG_CONFIG_HOME", "TURNTRACE_DIR")


@contextmanager
def sandbox(script):
    """Serve `script`, and yield a function that runs a program of this Python's against it."""
    programs = Path(sys.executable).parent
    has_launcher = shutil.which("opentelemetry-instrument", path=programs)
    if not (has_launcher and all(map(importlib.util.find_spec, ("turntrace", "agents")))):
        sys.exit(f"Run this in a virtual environment, after: pip install {AGENT.parents[1]} openai-agents")
    with ScriptedModel(script) as model, tempfile.TemporaryDirectory() as scratch:
        env = {name: os.environ[name] for name in INHERITED if name in os.environ}
        env |= dict.fromkeys(USER_FOLDERS, scratch)
        env |= {
            "OPENAI_BASE_URL": f"{model.url}/v1",
            "OPENAI_API_KEY": "unused",
            "OPENAI_AGENTS_DISABLE_TRACING": "1",  # The SDK's own upload to OpenAI.
            "NO_PROXY": "127.0.0.1",
            "PYTHONUTF8": "1",
        }

        def run(program, *arguments, **settings):
            command = [shutil.which(program, path=programs), *arguments]
            return subprocess.run(command, env=env | settings, cwd=scratch).returncode

        yield run


def main():
    with sandbox(list(SCRIPT)) as run:
        print(f"$ opentelemetry-instrument python {AGENT.name}", flush=True)
        return run("opentelemetry-instrument", sys.executable, AGENT)


if __name__ == "__main__":
    sys.exit(main())
