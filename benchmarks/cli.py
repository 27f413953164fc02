"""Times the command line on large stores: python -m benchmarks.cli [SPANS ...]

Each command runs as a new process, with its bytecode cached, and the best of three runs is given.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from turntrace.model.finished import FinishedSpan
from turntrace.settings.model import Settings
from turntrace.store import files
from turntrace.store.index import index_batch
from turntrace.store.writer import StoreWriter

SIZES = (100_000, 1_000_000)
SPANS_IN_A_TRACE = 10
BATCH = 500
MAX_MEGABYTES = 200
OFFERED_TOOLS = json.dumps({"lookup": 400} | {f"tool_{number}": 400 for number in range(10)})
# Seconds for 100,000 spans. More spans may take longer in proportion, which `--help` may not.
COMMANDS = {
    "--help": 0.15,
    "show": 0.5,
    "show {oldest}": 0.5,
    "list": None,
    "list --sort cost": 2.0,
    "explain --since 200w": 1.0,
    "explain {oldest}": 0.5,
    "usage": 2.0,
    "usage --by release --by user": 2.0,
    "usage --by day": 2.0,
    "usage --by tool": 2.0,
    "usage --by session --json": 2.0,
}


def trace(chance, start_ns):
    """A run of five model calls and four tool calls, in a session of its own. One call misses the cache."""
    trace_id = chance.getrandbits(128)
    session = f"{chance.getrandbits(128):032x}"
    shared = {
        "session.id": session,
        "gen_ai.conversation.id": session,
        "gen_ai.agent.name": "planner",
        "langfuse.trace.name": "planner",
        "langfuse.trace.metadata.service_name": "benchmark",
        "turntrace.outcome": "ok",
        "user.id": f"user-{chance.randrange(100)}",
        "langfuse.release": f"v{chance.randrange(3)}",
    }

    def span(name, kind, parent_id, step, steps=1, attributes=None):
        return FinishedSpan(
            name=name,
            trace_id=trace_id,
            span_id=chance.getrandbits(64),
            parent_id=parent_id,
            start_ns=start_ns + step * 10**8,
            end_ns=start_ns + (step + steps) * 10**8 - chance.randrange(10**7),
            attributes={**shared, "langfuse.observation.type": kind, **(attributes or {})},
        )

    run = span("invoke_agent planner", "agent", 0, 0, 9)
    for turn in range(5):
        model = f"model-{chance.randrange(8)}"
        figures = {
            "gen_ai.request.model": model,
            "gen_ai.response.model": model,
            "gen_ai.usage.input_tokens": chance.randrange(2000, 9000),
            "gen_ai.usage.output_tokens": chance.randrange(500),
            "gen_ai.usage.cache_read.input_tokens": 1024,
            "gen_ai.usage.cost": chance.random() / 100,
            "turntrace.usage.cache_saving": 0.001152,
            "turntrace.time_to_first_token": chance.random() / 20,
            "langfuse.observation.usage_details": '{"input":976,"input_cached_tokens":1024,"output":120}',
            "turntrace.request.bytes": 30_000,
            "turntrace.request.tools": OFFERED_TOOLS,
            "turntrace.response.tools": ["lookup"],
        }
        if turn == 2:
            figures |= {
                "turntrace.findings": ["cache_miss"],
                "turntrace.cache.miss": chance.choice(["system_changed", "tools_changed", "expired"]),
                "turntrace.cache.missed_tokens": 2000,
                "turntrace.cache.miss_cost": 0.002,
            }
        yield (call := span(f"chat {model}", "generation", run.span_id, 2 * turn, attributes=figures))
        if turn < 4:
            named = {"gen_ai.tool.name": "lookup"}
            yield span("execute_tool lookup", "tool", call.span_id, 2 * turn + 1, attributes=named)
    yield run


def fill(directory, spans, process_for_each_trace):
    """Store one trace for each minute up to now, and give the oldest one's id."""
    files.MAX_STORE_BYTES = 1 << 60  # The larger store is past the cap.
    chance, count = random.Random(0), spans // SPANS_IN_A_TRACE
    writer, batch, oldest = StoreWriter(Settings(directory=directory)), [], None
    for number in range(1, count + 1):
        start_ns = time.time_ns() - (count + 1 - number) * 60 * 10**9
        batch += trace(chance, start_ns)
        oldest = oldest or f"{batch[0].trace_id:032x}"
        if process_for_each_trace or number == count or len(batch) >= BATCH:
            path = writer.write_spans(batch, index_batch(batch))
            os.utime(path, ns=(start_ns + 10**9,) * 2)
            batch = []
        if process_for_each_trace:
            writer = StoreWriter(Settings(directory=directory))
    return oldest


def measure(command, env):
    """Seconds on the clock, seconds of CPU, and the peak memory in MB."""
    began = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", "turntrace", *command], env=env, stdout=subprocess.DEVNULL
    )
    _, status, used = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"turntrace {' '.join(command)} failed")
    return time.perf_counter() - began, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("spans", nargs="*", type=int, default=SIZES)
    sizes = parser.parse_args().spans
    print("| Spans | Written by | Command | Seconds | CPU | Peak MB | Goal |\n|--:|---|---|--:|--:|--:|---|")
    for spans, many in [(sizes[0], True), *((size, False) for size in sizes)]:
        with tempfile.TemporaryDirectory() as scratch:
            oldest = fill(Path(scratch), spans, many)
            env = dict.fromkeys(("HOME", "TURNTRACE_DIR", "PYTHONPYCACHEPREFIX"), scratch)
            writers = f"{spans // SPANS_IN_A_TRACE:,} processes" if many else "one process"
            for command, goal in COMMANDS.items():
                arguments = command.format(oldest=oldest[:8]).split()
                seconds, cpu, megabytes = min(measure(arguments, env) for _ in range(3))
                allowed = (goal or float("inf")) * (1 if command == "--help" else max(1, spans / SIZES[0]))
                met = "met" if seconds <= allowed and megabytes <= MAX_MEGABYTES else "MISSED"
                label = command.format(oldest="OLDEST")
                figures = f"{seconds:.2f} | {cpu:.2f} | {megabytes:.0f}"
                print(f"| {spans:,} | {writers} | `{label}` | {figures} | {met} |", flush=True)


if __name__ == "__main__":
    main()
