"""A process that works when it is told to: `python -m benchmarks.child.turns MODULE:APP URL OPTIONS`.

Each line of stdin is a command, and is answered with a line of JSON.
"""

import asyncio
import gc
import inspect
import json
import os
import re
import sys
import threading
from pathlib import Path
from pkgutil import resolve_name
from time import process_time, thread_time

from benchmarks.child import apps


class FullCollections:
    """Main-thread time in full collections. They are too rare for a median to see, so they are summed."""

    seconds = 0.0

    def __call__(self, phase, info):
        if info["generation"] == 2 and threading.current_thread() is threading.main_thread():
            self.seconds += thread_time() if phase == "stop" else -thread_time()


def flush():
    if turntrace := sys.modules.get("turntrace"):
        turntrace.flush()
    if trace := sys.modules.get("opentelemetry.trace"):
        getattr(trace.get_tracer_provider(), "force_flush", lambda: None)()


def repeater(operation):
    """A function that does `operation` some number of times."""

    async def awaiting(times):
        for _ in range(times):
            await operation()

    def calling(times):
        for _ in range(times):
            operation()

    if inspect.iscoroutinefunction(operation):
        loop = asyncio.new_event_loop()
        return lambda times: loop.run_until_complete(awaiting(times))
    return calling


class Commands:
    def __init__(self, operation):
        self.repeat = repeater(operation)
        self.collections = FullCollections()

    def warm(self, times):
        """Gets imports and first-use work done, the worker's too. The start-up rows count those."""
        self.repeat(int(times))
        flush()
        apps.lags.clear()
        gc.collect()
        gc.callbacks.append(self.collections)
        self.other_threads = process_time() - thread_time()

    def turn(self, times):
        before = thread_time() - self.collections.seconds
        self.repeat(int(times))
        return thread_time() - self.collections.seconds - before

    def finish(self):
        collections, before = self.collections.seconds, thread_time()
        flush()
        return {
            "collections": collections,
            "flush": thread_time() - before,
            "threads": process_time() - thread_time() - self.other_threads,
            # Not `ru_maxrss`, which also remembers the process that this one was started from.
            "peak_kb": int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]),
            "lag": max(apps.lags, default=0.0),
        }

    def profile(self, times):
        from benchmarks.child.profiling import profile

        return profile(self.repeat, int(times), flush)


def main():
    # Answers get a stream of their own, since an app or a peer may print.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    app, url, options = sys.argv[1:]
    commands = Commands(resolve_name(app)(url, **json.loads(options)))
    for line in sys.stdin:
        name, *arguments = line.split()
        print(json.dumps(getattr(commands, name)(*arguments)), file=answers, flush=True)


if __name__ == "__main__":
    main()
