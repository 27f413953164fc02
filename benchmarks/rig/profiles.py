"""Where turntrace's time goes on one workload."""

import re

from benchmarks.rig.processes import Process, prime
from benchmarks.rig.subjects import BARE, TURNTRACE, TURNTRACE_ENABLED


def profile(server, workload, content):
    if workload.whole_process:
        return _added_imports(server, workload, content)
    process = Process(server, TURNTRACE, workload, content)
    process.ask("warm", workload.warm_up)
    report = process.ask("profile", workload.turn * workload.rounds)
    process.end()
    return f"{report}\n\n{process.problem}\n{process.stderr}" if process.problem else report


def _added_imports(server, workload, content):
    bare = _imports(server, BARE, workload, content)
    ours = _imports(server, TURNTRACE_ENABLED, workload, content)
    added = {name: times for name, times in ours.items() if name not in bare}
    spent = sum(own for own, _ in added.values())
    lines = [
        f"{len(added)} imports that a bare process lacks, {spent:.0f} ms in all",
        f"{'own ms':>8} {'total ms':>9}  module",
    ]
    slowest = sorted(added.items(), key=lambda item: -item[1][1])[:40]
    return "\n".join(lines + [f"{own:8.1f} {total:9.1f}  {name}" for name, (own, total) in slowest])


def _imports(server, subject, workload, content):
    prime(server, subject, workload, content)
    process = Process(server, subject, workload, content, PYTHONPROFILEIMPORTTIME="1")
    process.end()
    found = re.findall(r"import time: +(-?\d+) \| +(\d+) \| +(\S+)", process.stderr)
    return {name: (int(own) / 1000, int(total) / 1000) for own, total, name in found}
