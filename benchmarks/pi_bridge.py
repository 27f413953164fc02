"""What the bridge costs for each event of Pi's: CPU in the host, and in the Python process beside it.

    python benchmarks/pi_bridge.py

It loads the real extension into Node and plays it prompts of 4 model calls, 3 tools and 800 streamed
deltas, with traces going to the local store. Start-up is measured apart, with no prompts.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from turntrace.pi.launch import BRIDGE

HOST = Path(__file__).with_name("pi_bridge_host.mjs")
PROMPTS = 200


def measure(prompts, privacy, history):
    """The events played, and the CPU seconds of the host and of Python."""
    with tempfile.TemporaryDirectory() as folder:
        env = {"PATH": os.environ["PATH"], "HOME": folder, "TURNTRACE_PYTHON": sys.executable}
        env |= {"TURNTRACE_DESTINATIONS": "local", "TURNTRACE_PRIVACY": privacy}
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        command = ["node", HOST, BRIDGE, str(prompts), str(history)]
        result = json.loads(subprocess.check_output(command, env=env, cwd=folder, stderr=subprocess.DEVNULL))
        both = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    return result["events"], result["seconds"], both - sum(result["whole"].values()) / 1e6


def main():
    start_up = measure(0, "metadata-only", 0)[2]
    print(f"Python's start-up and exit: {start_up * 1000:.0f} ms of CPU, in its own process")
    for privacy, history in (("metadata-only", 20), ("full-debug", 20), ("full-debug", 200)):
        events, host, python = measure(PROMPTS, privacy, history)
        costs = [
            f"{name} {seconds / events * 1e6:.1f} us an event, {seconds / PROMPTS * 1000:.1f} ms a prompt"
            for name, seconds in (("host", host), ("Python", python - start_up))
        ]
        print(f"{privacy}, {history} messages of history: {'; '.join(costs)}")


if __name__ == "__main__":
    main()
