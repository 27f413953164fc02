"""The options and output that `benchmarks.overhead` and `benchmarks.wide` share."""

import argparse
import json
import os
import platform
import re
import subprocess
import sys
from dataclasses import asdict, replace
from fnmatch import fnmatch
from pathlib import Path

from benchmarks.rig.profiles import profile
from benchmarks.rig.subjects import SUBJECTS


def parser_for(description, names, subjects):
    parser = argparse.ArgumentParser(description=description)
    add = parser.add_argument
    add(
        "-w", "--workloads", nargs="+", default=["*"], metavar="NAME", help=f"or patterns: {', '.join(names)}"
    )
    add(
        "-s",
        "--subjects",
        nargs="+",
        default=subjects,
        choices=SUBJECTS,
        metavar="NAME",
        help=", ".join(SUBJECTS),
    )
    add("-c", "--content", nargs="+", default=["off", "on"], choices=["off", "on"])
    add("-r", "--repeats", type=positive, default=1, help="sets of processes, of which the median is taken")
    add("--rounds", type=positive, help="turns for each process; few make a smoke test, not a measurement")
    add("--pace", type=positive, default=1, help="multiply the operations in a turn, and so their rate")
    add("--python", type=os.path.realpath, metavar="PATH", help="run the apps on this interpreter")
    add("--profile", action="store_true", help="profile turntrace, worker included, instead of measuring")
    add("--markdown", type=Path, metavar="FILE", help="also write the tables here")
    add("--json", type=Path, metavar="FILE", help="write every figure here")
    return parser


def positive(text):
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def chosen(parser, options, names):
    for pattern in options.workloads:
        if not any(fnmatch(name, pattern) for name in names):
            parser.error(f"no workload matches {pattern}; choose from {', '.join(names)}")
    return [name for name in names if any(fnmatch(name, pattern) for pattern in options.workloads)]


def with_options(workload, options):
    return replace(
        workload,
        python=options.python or workload.python,
        rounds=options.rounds or workload.rounds,
        turn=workload.turn * options.pace,
    )


def print_profiles(server, workloads, options):
    for workload in workloads:
        for content in options.content:
            print(f"## {workload.name}, content {content}\n\n{profile(server, workload, content)}\n")


def number(value):
    if value is None:
        return "–"
    return f"{value:.0f}" if abs(value) >= 100 else f"{value:.1f}" if abs(value) >= 10 else f"{value:.2f}"


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def publish(options, sections, rows, results):
    """Print and save the report. Exits with 1 if turntrace's telemetry failed a check."""
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    python = subprocess.check_output([options.python or sys.executable, "--version"], text=True).strip()
    machine = (
        f"{model[1] if model else platform.machine()}, {os.cpu_count()} cores, "
        f"{python}, load {os.getloadavg()[0]:.1f}"
    )
    failures = [
        f"- {each.workload}, {each.subject}, content {each.content}: {each.problem}"
        for each in results
        if each.problem
    ]
    if failures:
        sections = [*sections, "Not counted:", "\n".join(failures)]
    text = "\n\n".join([*sections, f"{machine}. Sets of processes: {options.repeats}."]) + "\n"
    print(text, end="")
    if options.markdown:
        options.markdown.write_text(text, encoding="utf-8")
    if options.json:
        figures = {"machine": machine, "rows": rows, "results": [asdict(each) for each in results]}
        options.json.write_text(json.dumps(figures, indent=2) + "\n")
    if any(each.problem for each in results if each.role == "ours"):
        sys.exit(1)
