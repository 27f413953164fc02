"""`turntrace run`."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import suppress

from turntrace.cli.output import note
from turntrace.pi import launch
from turntrace.settings.load import off_switch
from turntrace.settings.sources import Sources
from turntrace.settings.switch import DEBUG_RUN, LAUNCHED
from turntrace.util import top_process
from turntrace.util.programs import become

_PYTHON = re.compile(r"(python|pypy)[\d.]*[tw]?(\.exe)?", re.IGNORECASE)
_CHECK = "import sys; sys.exit(0 if 'turntrace.auto' in sys.modules else 3)"
# These pick a Python only as they run, and asking them first could install packages or build the project.
_ENVIRONMENT_RUNNERS = re.compile(r"uvx|uv|poetry|pdm|pipenv|hatch|rye|pixi|conda|(micro)?mamba")


def run(command: list[str], debug: bool) -> int:
    top_process.resign()
    if debug:
        os.environ[DEBUG_RUN] = "true"
    if launch.is_pi(command):
        return launch.run(command)
    program = shutil.which(command[0])
    if program is None and command[0].endswith(".py") and os.path.isfile(command[0]):
        program, command = sys.executable, [sys.executable, *command]
    if program is None:
        note(f"{command[0]} is not a program that can be run here")
        return 127

    if switch := off_switch(Sources({})):
        note(f"tracing is switched off by {switch}, so the program runs untraced")
    else:
        os.environ[LAUNCHED] = "true"
        python = _interpreter(program)
        if _ENVIRONMENT_RUNNERS.fullmatch(runner := os.path.basename(program).lower().removesuffix(".exe")):
            _explain_runner(runner, command)
        elif python is not None and not _starts_turntrace(python):
            note(f"{python} cannot import turntrace, so the program runs untraced; install turntrace there")
        elif python == program and _skips_site(command):
            note("Python's -S option keeps turntrace from starting, so the program runs untraced")

    return become(program, command, os.environ)


def _explain_runner(runner: str, command: list[str]) -> None:
    """Say how to get turntrace into the Python that `runner` picks, unless the command already adds it.

    Adding it unasked could change the versions of packages that the program shares with turntrace.
    """
    if re.search(r"--with(-editable)?[ =]\S*turntrace", " ".join(command)):
        return
    remedy = f"install it there, and type `{runner} run turntrace run COMMAND`"
    if runner in ("uv", "uvx"):
        start = "uv run" if runner == "uv" else runner
        remedy = f"type `turntrace run {start} --with path/to/turntrace ...`"
    note(f"{runner} picks its own Python, which is traced only if it has turntrace; to be sure, {remedy}")


def _interpreter(program: str) -> str | None:
    """Return the Python that `program` is, or that its first line names."""
    if _PYTHON.fullmatch(os.path.basename(program)):
        return program
    with suppress(OSError), open(program, "rb") as file:
        line = os.fsdecode(file.readline(1024))
        for word in line[2:].split() if line.startswith("#!") else ():
            if _PYTHON.fullmatch(os.path.basename(word)):
                return shutil.which(word)
    return None


def _starts_turntrace(python: str) -> bool:
    if os.path.abspath(python) == sys.executable:
        return True
    try:
        check = subprocess.run(
            [python, "-c", _CHECK], stdin=subprocess.DEVNULL, capture_output=True, timeout=20
        )
    except (OSError, subprocess.TimeoutExpired):
        return True  # Not known, and running the program will tell more.
    return check.returncode != 3


def _skips_site(command: list[str]) -> bool:
    for argument in command[1:]:
        if re.fullmatch(r"-[bBdEiIOPqsuv]*S[a-zA-Z]*", argument):
            return True
        if not argument.startswith("-") or argument[:2] in ("-c", "-m"):
            break
    return False
