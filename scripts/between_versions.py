"""Tests one release a month between each SDK's oldest and latest: python scripts/between_versions.py

Each release gets a fresh venv, with its dependencies as they were on the day after it came out, and runs its
integration suite without snapshots. The logs, and the venvs that failed, stay in .cache/versions.
It needs uv and Python 3.11 to 3.13.
"""

import argparse
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import urllib.request
from collections import deque
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.version import Version

ROOT = Path(__file__).resolve().parents[1]
REQUIREMENTS = ROOT / "integration/requirements"
VENVS = ROOT / ".cache/versions"
# These have an oldest version, but no single Python package to vary.
SUITES = sorted(
    {path.name.removesuffix("-oldest.txt") for path in REQUIREMENTS.glob("*-oldest.txt")}
    - {"chat_ui", "jobs", "pi", "providers"}
)
# Taken in turn by the month, as a patch can work on one Python and fail on the next.
PYTHONS = ("3.11", "3.12", "3.13")
OLDEST_PYTHONS = {"tau": "3.12"}
LAUNCHERS = {"claude_agent_sdk": ["sh", "integration/claude_agent_sdk/loopback-only"]}
# When genai-prices 0.0.73, the oldest that turntrace accepts, came out. Earlier days lack these packages.
EARLIEST_PRICES = datetime.fromisoformat("2026-07-29T12:50Z")
PRICES_PACKAGES = ("genai-prices", "httpx2", "httpcore2")
# The MCP suite also needs OpenAI Agents, which did not accept MCP 2 before this day.
EARLIEST_CUTOFFS = {"mcp": datetime.fromisoformat("2026-08-12T23:59Z")}
# LiteLLM 1.106 imports mcp without requiring it, as Agno 2's workflows do FastAPI.
UNDECLARED_DEPENDENCIES = {"google_adk": ["mcp"], "agno": ["fastapi"]}
# Unlike the oldest and the latest, Pydantic AI 2.62 opens a stream inside its event iterator.
ALWAYS_TESTED = {"pydantic_ai": [Version("2.62.0")]}


class Release(NamedTuple):
    suite: str
    package: str
    version: Version
    published: datetime

    def __str__(self):
        return f"{self.suite}=={self.version}"

    @property
    def python(self):
        return max(PYTHONS[self.published.month % len(PYTHONS)], OLDEST_PYTHONS.get(self.suite, ""))


def supported_releases(suite):
    """Return the final releases of a suite's SDK, which is the first line of its oldest requirements."""
    oldest = Requirement((REQUIREMENTS / f"{suite}-oldest.txt").read_text().splitlines()[0])
    [pin] = oldest.specifier
    with urllib.request.urlopen(f"https://pypi.org/pypi/{oldest.name}/json", timeout=120) as response:
        listed = json.load(response)["releases"]
    releases = []
    for number, files in listed.items():
        version = Version(number)
        uploads = [file["upload_time_iso_8601"] for file in files if not file["yanked"]]
        if uploads and not version.is_prerelease and version >= Version(pin.version):
            releases.append(Release(suite, oldest.name, version, datetime.fromisoformat(min(uploads))))
    return sorted(releases)


def monthly(releases):
    """Return the highest release of each month, without the two ends, which tox tests."""
    highest = {release.published.strftime("%Y-%m"): release for release in releases[1:-1]}
    always = [release for release in releases if release.version in ALWAYS_TESTED.get(release.suite, ())]
    return sorted({*highest.values(), *always})


def middle_first(releases):
    """Yield the middle release, then the quarters, and so on, so that a run cut short is still spread out."""
    parts = deque([releases])
    while parts:
        if part := parts.popleft():
            middle = len(part) // 2
            yield part[middle]
            parts += [part[:middle], part[middle + 1 :]]


def choose(targets, rounds):
    """Return the releases to test, taking one of each target in every round."""
    chosen = []
    for target in targets:
        suite, _, number = target.partition("==")
        if suite not in SUITES:
            sys.exit(f"{suite} is not one of: {', '.join(SUITES)}")
        releases = supported_releases(suite)
        if not number:
            numbered = enumerate(middle_first(monthly(releases)), 1)
            chosen += [(place, release) for place, release in numbered if not rounds or place in rounds]
        elif named := [release for release in releases if release.version == Version(number)]:
            chosen.append((0, named[0]))
        else:
            sys.exit(f"{number} is no supported release of {releases[0].package}")
    return [release for _, release in sorted(chosen, key=lambda pair: pair[0])]


def passes(release, wheel, pytest_args):
    """Install a release and run its suite. Print the result, with pytest's line for each failure."""
    venv = VENVS / f"{release.suite}-{release.version}"
    log = VENVS / f"{venv.name}.log"
    cutoff = release.published + timedelta(days=1)
    cutoff = max(cutoff, EARLIEST_CUTOFFS.get(release.suite, cutoff))
    prices_cutoff = max(cutoff, EARLIEST_PRICES)
    install = [
        *("uv", "pip", "install", "--python", venv, "--exclude-newer", cutoff.isoformat()),
        *(f"--exclude-newer-package={name}={prices_cutoff.isoformat()}" for name in PRICES_PACKAGES),
        *("-r", REQUIREMENTS / f"{release.suite}-latest.txt", f"{release.package}=={release.version}"),
        *(wheel, "pytest", "pytest-timeout", *UNDECLARED_DEPENDENCIES.get(release.suite, ())),
    ]
    pytest = [venv / "bin/pytest", "-q", f"integration/{release.suite}", *pytest_args]
    commands = [
        ["uv", "venv", "--clear", "--python", release.python, venv],
        install,
        [*LAUNCHERS.get(release.suite, ()), *pytest],
    ]
    env = os.environ | {
        "PATH": f"{venv / 'bin'}{os.pathsep}{os.environ['PATH']}",
        "TOX_ENV_NAME": f"{release.suite}-between",  # The name tells the tests to compare no snapshots.
    }
    with log.open("w") as output:
        passed = all(
            subprocess.run(command, cwd=ROOT, env=env, stdout=output, stderr=output).returncode == 0
            for command in commands
        )
    lines = log.read_text().splitlines()
    failures = [line for line in lines if line.startswith(("FAILED integration/", "ERROR integration/"))]
    result = "ok" if passed else f"FAILED, see {log.relative_to(ROOT)}"
    print(f"{release} on Python {release.python} {result}", *failures, lines[-1], sep="\n    ", flush=True)
    if passed:
        shutil.rmtree(venv)
    return passed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", default=SUITES, metavar="SUITE[==VERSION]")
    parser.add_argument(
        "--rounds", nargs="+", type=int, help="1 is the middle release of each SDK; 2 and 3 are the quarters"
    )
    parser.add_argument("--list", action="store_true", help="print the releases and test none")
    parser.add_argument("--pytest", type=shlex.split, default=[], help="such as --pytest='-k contract'")
    options = parser.parse_args()
    releases = choose(options.targets, options.rounds)
    if options.list:
        for release in releases:
            print(release, release.published.date())
        return
    VENVS.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["uv", "build", "--quiet", "--wheel", "--out-dir", folder, ROOT], check=True)
        [wheel] = Path(folder).glob("*.whl")
        failed = [str(release) for release in releases if not passes(release, wheel, options.pytest)]
    if failed:
        sys.exit(f"{len(failed)} of {len(releases)} failed: {' '.join(failed)}")


if __name__ == "__main__":
    main()
