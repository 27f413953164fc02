"""Runs support_agent.py against a scripted model with a prompt cache, and then `turntrace explain`.

Like demo.py, it needs no key and leaves your own settings and traces alone.
"""

import json
import sys
from itertools import takewhile
from operator import eq
from pathlib import Path

from demo import sandbox
from scripted_model import Reply, ToolCall, Usage

AGENT = Path(__file__).resolve().with_name("support_agent.py")
CHARS_PER_TOKEN = 4


class CachingModel:
    """Looks each order up. Like OpenAI, it caches a prefix of 1,024 tokens or more, in steps of 128."""

    def __init__(self):
        self.prompts = []

    def __call__(self, request):
        prompt = json.dumps([request.json[part] for part in ("tools", "instructions", "input")])
        alike = (sum(takewhile(bool, map(eq, prompt, each))) for each in self.prompts)
        shared = max(alike, default=0) // CHARS_PER_TOKEN
        cached = shared - shared % 128 if shared >= 1024 else 0
        usage = Usage(input=len(prompt) // CHARS_PER_TOKEN - cached, cache_read=cached, output=20)
        self.prompts.append(prompt)
        if result := request.json["input"][-1].get("output"):
            return Reply(result, usage=usage, delay=0.1)
        number = 1042 + len(self.prompts) // 2
        return Reply(tool_calls=[ToolCall("find_order", {"number": number})], usage=usage, delay=0.1)


def main():
    with sandbox(CachingModel()) as run:
        print(
            f"$ TURNTRACE_LOCAL_PRIVACY=full-debug opentelemetry-instrument python {AGENT.name}", flush=True
        )
        if status := run(
            "opentelemetry-instrument", sys.executable, AGENT, TURNTRACE_LOCAL_PRIVACY="full-debug"
        ):
            return status
        print("\n$ turntrace explain", flush=True)
        return run("turntrace", "explain")


if __name__ == "__main__":
    sys.exit(main())
