"""The method: processes take turns on one core, and each is compared with a bare one, round by round."""

import math
import random
import subprocess
import sys
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from statistics import fmean, median, stdev

from benchmarks.rig.processes import CORES, Process, prime
from benchmarks.rig.subjects import BARE, SECOND_BARE, TURNTRACE, TURNTRACE_ENABLED, TURNTRACE_FIRST_RUN
from benchmarks.rig.venvs import site_packages, venv_for

# Tracers send on timers, so the cost of a call depends on how fast calls come. Rounds of a set length
# keep that rate the same whether two subjects take part or all of them.
_ROUND_SECONDS = 0.7
# A peer that starts this many times slower than the cheapest is measured only once.
_OUT_OF_REACH = 2.0


@dataclass
class Result:
    """What a subject adds to one operation, in ms and MB. For `bare`, the absolute figures."""

    workload: str
    subject: str
    role: str
    content: str
    problem: str | None = None
    every_second: bool = False
    cpu: float | None = None
    caller: float | None = None
    memory: float | None = None
    lag: float | None = None
    spread: float | None = None  # The standard error of the rounds' median.


def measure(server, workload, subjects, contents, repeats):
    """A result for each subject and content mode: the median of `repeats` sets of processes."""
    entries = [(BARE, "off"), (SECOND_BARE, "off"), *_entries(workload, subjects, contents)]
    for subject, content in entries:
        prime(server, subject, workload, content)
    print(f"measuring {workload.name}", file=sys.stderr)
    one_set = _whole_processes if workload.whole_process else _turns
    sets = [one_set(server, workload, entries) for _ in range(repeats)]
    return [_combine(results) for results in zip(*sets, strict=True)]


def _entries(workload, subjects, contents):
    for subject in subjects:
        if subject.role == "peer" and subject.name not in workload.peers:
            continue
        modes = [each for each in contents if each in subject.contents]
        if workload.whole_process or not workload.answers:
            modes = modes[:1]
        for mode in modes:
            yield subject, mode
            if workload.whole_process and subject is TURNTRACE:
                yield TURNTRACE_ENABLED, mode
        if workload.first_run and subject is TURNTRACE:
            yield TURNTRACE_FIRST_RUN, modes[0]


def _turns(server, workload, entries):
    def start(entry):
        process = Process(server, entry[0], workload, entry[1])
        process.ask("warm", workload.warm_up)
        process.pin()
        return process

    with ThreadPoolExecutor(len(CORES)) as pool:
        processes = list(pool.map(start, entries))
    turns, order = defaultdict(list), random.Random(0)
    for _ in range(workload.rounds):
        due = time.monotonic() + _ROUND_SECONDS
        for process in order.sample(processes, len(processes)):
            turns[process].append(process.ask("turn", workload.turn))
        time.sleep(max(0.0, due - time.monotonic()))
    totals = {process: process.ask("finish") for process in processes}
    for process in processes:
        process.dismiss()
    for process in processes:
        process.end()

    bare, results = processes[0], [_result(process) for process in processes]
    for process, result in zip(processes, results, strict=True):
        if totals[process] is None:
            continue
        rounds, rest = turns[process], totals[process]
        if process is not bare:
            rounds = [own - base for own, base in zip(rounds, turns[bare], strict=True)]
            rest = {name: value - totals[bare][name] for name, value in rest.items()}
        each = [seconds * 1000 / workload.turn for seconds in rounds]
        share = 1000 / (workload.turn * workload.rounds)
        result.caller = median(each) + rest["collections"] * share
        result.cpu = result.caller + (rest["threads"] + rest["flush"]) * share
        result.memory, result.lag, result.spread = rest["peak_kb"] / 1024, rest["lag"] * 1000, _error(each)
    return results


def _whole_processes(server, workload, entries):
    def run(entry):
        process = Process(server, entry[0], workload, entry[1])
        return process, process.end() * 1000

    results, added, running = {}, defaultdict(list), entries
    for number in range(workload.rounds):
        spent = {}
        for entry in random.Random(number).sample(running, len(running)):
            process, spent[entry] = run(entry)
            if entry not in results or process.problem:
                results[entry] = _result(process)
        for entry in running:
            added[entry].append(spent[entry] - (0 if entry[0] is BARE else spent[entries[0]]))
        peers = {each: median(added[each]) for each in running if each[0].role == "peer"}
        cheapest = min((cost for each, cost in peers.items() if not results[each].problem), default=math.inf)
        reach = max(cheapest, median(added[entries[0]]) / 2) * _OUT_OF_REACH
        running = [each for each in running if peers.get(each, 0) <= reach]
    for entry, result in results.items():
        result.cpu, result.spread = median(added[entry]), _error(added[entry])
    return [results[entry] for entry in entries]


def measure_pth(workload, value):
    """The time that `site` spends on `turntrace.pth` when `TURNTRACE_ENABLED` is `value`, or unset."""
    venv = venv_for(TURNTRACE, workload)
    program = (
        "import site, sys, time; sys.path.append(sys.argv[1]); before = time.process_time();"
        "site.addpackage(sys.argv[1], 'turntrace.pth', set()); print(time.process_time() - before)"
    )
    command = [venv / "bin/python", "-S", "-c", program, site_packages(venv)]
    environment = {"LANG": "C.UTF-8"} | ({} if value is None else {"TURNTRACE_ENABLED": value})
    times = [float(subprocess.check_output(command, env=environment)) * 1000 for _ in range(15)]
    name = f"pth-{value or 'unset'}"
    return Result(name, TURNTRACE.name, "ours", "off", cpu=median(times), spread=_error(times))


def _result(process):
    subject = process.subject
    if process.problem:
        print(f"{subject.label}, content {process.content}: {process.problem}", file=sys.stderr)
        print(process.stderr[-1500:], end="", file=sys.stderr)
        if subject.role == "bare":
            sys.exit(f"{process.workload.name} fails without any tracer")
    return Result(
        process.workload.name,
        subject.label,
        subject.role,
        process.content,
        process.problem,
        subject.every_second,
    )


def _error(samples):
    """The standard error of the median, from the median deviation so that outliers do not swell it."""
    if len(samples) < 5:
        return stdev(samples) / math.sqrt(len(samples)) if len(samples) > 1 else None
    middle = median(samples)
    return 1.86 * median(abs(each - middle) for each in samples) / math.sqrt(len(samples))


def _combine(results):
    """The median over the sets. For the second bare process, whose figures are pure noise, their RMS."""
    first = next((each for each in results if each.problem), results[0])
    for name in ("cpu", "caller", "memory", "lag", "spread"):
        values = [value for each in results if (value := getattr(each, name)) is not None]
        if values and first.subject == SECOND_BARE.name:
            setattr(first, name, math.sqrt(fmean(value**2 for value in values)))
        elif values:
            setattr(first, name, median(values))
    return first
