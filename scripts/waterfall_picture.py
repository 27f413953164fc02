"""Draws docs/waterfall.svg from a real run of examples/weather_agent.py: python scripts/waterfall_picture.py

It needs turntrace and openai-agents. The model is the demo's scripted one, on loopback.
"""

import io
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from rich.console import Console
from rich.terminal_theme import TerminalTheme
from rich.text import Text

from turntrace.render.waterfall import Waterfall
from turntrace.store.reader import Store

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "examples"))

import demo  # noqa: E402

# Black, red, green, yellow, blue, magenta, cyan and white.
COLOURS = ("282c34", "e06c75", "98c379", "e5c07b", "61afef", "c678dd", "56b6c2", "dcdfe4")


def traced_run(scratch):
    with demo.ScriptedModel(list(demo.SCRIPT)) as model:
        env = {name: os.environ[name] for name in demo.INHERITED if name in os.environ}
        env |= dict.fromkeys(demo.USER_FOLDERS, scratch) | {
            "OPENAI_BASE_URL": f"{model.url}/v1",
            "OPENAI_API_KEY": "unused",
            "OPENAI_AGENTS_DISABLE_TRACING": "1",
            "PYTHONUTF8": "1",
        }
        command = [sys.executable, "-m", "turntrace", "run", sys.executable, demo.AGENT]
        subprocess.run(command, env=env, cwd=scratch, check=True, capture_output=True)
    return Store(Path(scratch)).find()


def main():
    with tempfile.TemporaryDirectory() as scratch:
        trace = traced_run(scratch)
    console = Console(file=io.StringIO(), record=True, width=96)
    console.print(Text("\n").join(Waterfall(trace, console).lines()))
    palette = [tuple(bytes.fromhex(each)) for each in COLOURS]
    picture = console.export_svg(title="turntrace show", theme=TerminalTheme(palette[0], palette[7], palette))
    # The reader's own monospace font does, so the picture fetches nothing.
    picture = re.sub(r"\s*@font-face \{.*?\}", "", picture, flags=re.DOTALL)
    picture = picture.replace("Fira Code, monospace", "Menlo, Consolas, DejaVu Sans Mono, monospace")
    (ROOT / "docs/waterfall.svg").write_text(picture, encoding="utf-8")


if __name__ == "__main__":
    main()
